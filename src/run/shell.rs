//! `testfile shell`: a run of one test, with the user in place of its body. It is not recorded.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::RunOptions;
use super::execution;
use super::load::LoadedSuite;
use crate::container::Kind;
use crate::engine::{Engine, Settings, ShellSession};
use crate::model::event::{Event, ServiceState, Source, Status};
use crate::plan::selection::Selection;
use crate::plan::suite::{self, Suite, TestId};
use crate::plan::timings::Timings;
use crate::plan::{preview, split};
use crate::process::Interrupts;
use crate::store::history::History;
use crate::terminal::std_stream::StdStream;
use crate::text;
use crate::view::console::lines::Lines;

const MAX_LISTED: usize = 20;

/// `test_name` is a test's path or a unique end of it. Without a `command`, this opens a shell.
pub fn open_shell(options: &RunOptions, test_name: &str, command: &[String]) -> Result<ExitCode> {
    let loaded = options.load()?;
    let test = find(&loaded.suite, test_name)?;
    execution::block_on(run_session(options, &loaded, test, command))
}

async fn run_session(
    options: &RunOptions,
    loaded: &LoadedSuite,
    test: TestId,
    command: &[String],
) -> Result<ExitCode> {
    let suite = &loaded.suite;
    let mut selection = Selection::whole(suite);
    selection.narrow(suite, |leaf| suite.subtree(test).contains(&leaf));
    selection.files = split::find(suite, &loaded.host, &selection)?;
    split::fill_parts(&mut selection, suite, &Timings::default());

    let visit = Rc::new(ShellSession::new(test, command));
    let (history, id) = (History::at(&suite.file)?, format!("shell-{:08x}", fastrand::u32(..)));
    // As in a run, a project that cannot be written to is no obstacle.
    let _ = history.prepare();
    let mut settings = Settings {
        host: loaded.host.clone(),
        engine: Kind::pinned(options.engine, &loaded.host.env).map_err(anyhow::Error::msg)?,
        visit: Some(visit.clone()),
        ..Settings::default()
    };
    let (scratch, spare) = execution::scratch_directory(&history, &id);
    settings.host.junit_directory = scratch;
    let mut interrupts = Interrupts::listen().context("cannot listen for signals")?;
    let supervisor = execution::supervisor(&history, &id, spare.as_ref(), Arc::default())?;
    let has_trouble = Rc::new(Cell::new(false));
    let listener = listener(suite, options.verbose, has_trouble.clone());
    let secrets = preview::secrets(suite, &loaded.host);
    let engine = Engine::new(suite.clone(), selection, settings, secrets, supervisor, listener);
    execution::run_until_done(&engine, &mut interrupts, None).await;

    Ok(match visit.exit_code() {
        Some(0) => u8::from(has_trouble.get()).into(),
        Some(code) => u8::try_from(code).unwrap_or(1).into(),
        None if engine.is_interrupted() => 130.into(),
        None if has_trouble.get() => ExitCode::FAILURE,
        None => bail!("`{}` is skipped here, by an `if` that is false", suite[test].path),
    })
}

/// Writes at once and to stderr, so that all is said before the shell opens, and stdout is the user's.
fn listener(
    suite: &Arc<Suite>,
    is_verbose: bool,
    has_trouble: Rc<Cell<bool>>,
) -> Rc<dyn Fn(Event)> {
    let lines = Lines { suite: suite.clone(), palette: StdStream::stderr().palette(), is_verbose };
    let unshown: RefCell<HashMap<usize, VecDeque<String>>> = RefCell::default();
    Rc::new(move |mut event| {
        let mut log_tail = VecDeque::new();
        match &event {
            Event::Output { source: Source::Service(service), text, .. } if !is_verbose => {
                let mut unshown = unshown.borrow_mut();
                let tail = unshown.entry(service.id).or_default();
                tail.extend(text.lines().map(|line| format!("  │ {line}\n")));
                tail.drain(..tail.len().saturating_sub(MAX_LISTED));
            }
            Event::Service { service, state: ServiceState::Failed, .. } => {
                log_tail = unshown.borrow_mut().remove(&service.id).unwrap_or_default();
            }
            _ => {}
        }
        if let Event::TestEnded { test, result } = &mut event {
            if result.status != Status::Failed {
                return;
            }
            has_trouble.set(true);
            // A failure from before the root started has no line in a run, which has a summary.
            if result.timing.is_none() && *test == suite::ROOT {
                event = Event::Notice(result.error.take().unwrap_or_default());
            }
        }
        let mut text = Vec::new();
        lines.write(&event, &mut text);
        text.extend(log_tail.iter().flat_map(|line| line.bytes()));
        StdStream::stderr().write(&text);
    })
}

fn find(suite: &Suite, typed: &str) -> Result<TestId> {
    let all = || 0..suite.nodes().len();
    let (end, lower_end) = (format!("/{typed}"), format!("/{}", typed.to_lowercase()));
    let rules: [&dyn Fn(&str) -> bool; 3] =
        [&|path| path == typed, &|path| path.ends_with(&end), &|path| {
            format!("/{}", path.to_lowercase()).ends_with(&lower_end)
        }];
    let matching = |fits: &&dyn Fn(&str) -> bool| {
        Some(all().filter(|&id| fits(&suite[id].path)).collect::<Vec<_>>())
            .filter(|found| !found.is_empty())
    };
    let Some(mut found) = rules.iter().find_map(matching) else {
        let known = suite.nodes().iter().flat_map(|node| [&*node.name, &*node.path]);
        bail!("no test is called `{typed}`{}", text::suggestion(typed, known));
    };
    // A matrix has no environment of its own: each of its instances has one.
    if let &[id] = found.as_slice()
        && suite[id].kind == suite::Kind::Matrix
    {
        found.clone_from(&suite[id].children);
    }
    let line = |&id: &TestId| format!("\n  {}", text::shell_word(&text::one_line(&suite[id].path)));
    ensure!(
        found.len() == 1,
        "`{typed}` stands for {}; name one:{}{}",
        text::count(found.len(), "test"),
        found.iter().take(MAX_LISTED).map(line).collect::<String>(),
        if found.len() > MAX_LISTED { "\n  …" } else { "" }
    );
    Ok(found[0])
}
