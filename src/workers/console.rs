//! Shows all workers at once: their lines as one run prints them, and a row of progress each.
//!
//! A worker speaks as `--json-stream` does. This reads that on a thread of its own, so that a
//! slow terminal holds up no interrupt.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::container::AgentOutput;
use crate::container::job::WorkerEvent;
use crate::export::json_stream;
use crate::model::event::{Event, ServiceRef, ServiceState, Source, Status, TestResult, Timing};
use crate::plan::suite::{Suite, TestId};
use crate::process::{Backpressure, Stream};
use crate::secrets::masker::Masker;
use crate::terminal::std_stream::StdStream;
use crate::terminal::style::{DIM, understands_escapes};
use crate::text;
use crate::view::console::display::Layout;
use crate::view::console::lines::{Lines, short_path};

const FRAME: Duration = Duration::from_millis(80);
/// A shorter wait is not worth a line.
const PATIENCE: Duration = Duration::from_secs(3);
const MAX_ROWS: usize = 12;
const BATCH_BYTES: usize = 128 << 10;

pub struct Console {
    messages: mpsc::Sender<Message>,
    backlog: Arc<Backpressure>,
}

enum Message {
    WorkerEvent(u32, WorkerEvent),
    Notice(String),
    End(oneshot::Sender<()>),
}

struct Screen {
    lines: Lines,
    ids: HashMap<String, TestId>,
    masker: Masker,
    workers: Vec<Worker>,
    is_json: bool,
    human_output: Vec<u8>,
    json_output: Vec<u8>,
}

#[derive(Clone, Default)]
struct Worker {
    /// What it waits for, or the test that it began last.
    state: String,
    waits_since: Option<Instant>,
    last_told: String,
    done: usize,
    failed: usize,
    total: usize,
    is_over: bool,
    /// The start of a line, for stdout and stderr.
    unfinished: [Vec<u8>; 2],
}

impl Console {
    pub fn start(
        lines: Lines,
        layout: Layout,
        workers: u32,
        leaves: usize,
        masker: Masker,
    ) -> io::Result<Self> {
        let suite: &Suite = &lines.suite;
        let ids =
            suite.nodes().iter().enumerate().map(|(id, node)| (node.path.clone(), id)).collect();
        let waiting = Worker { state: "waiting for its pod".to_owned(), ..Worker::default() };
        let mut screen = Screen {
            workers: vec![waiting; workers as usize],
            is_json: layout == Layout::JsonStream,
            human_output: Vec::new(),
            json_output: Vec::new(),
            lines,
            ids,
            masker,
        };
        if screen.is_json {
            json_stream::write_start(leaves, &mut screen.json_output);
        }
        let ((messages, inbox), backlog) = (mpsc::channel(), Arc::<Backpressure>::default());
        let shown = backlog.clone();
        std::thread::Builder::new().spawn(move || screen.run(layout, &inbox, &shown))?;
        Ok(Self { messages, backlog })
    }

    pub(super) async fn tell(&self, index: u32, news: WorkerEvent) {
        let bytes = weight(&news);
        self.backlog.add(bytes);
        if self.messages.send(Message::WorkerEvent(index, news)).is_ok() && bytes > 0 {
            self.backlog.room().await;
        }
    }

    pub fn notice(&self, text: &str) {
        let _ = self.messages.send(Message::Notice(text.to_owned()));
    }

    /// Resolves once everything is written.
    pub async fn finish(&self) {
        let (done, is_done) = oneshot::channel();
        let _ = self.messages.send(Message::End(done));
        let _ = is_done.await;
    }
}

fn weight(news: &WorkerEvent) -> usize {
    if let WorkerEvent::AgentOutput(AgentOutput::Output(_, bytes)) = news { bytes.len() } else { 0 }
}

impl Screen {
    fn run(mut self, layout: Layout, inbox: &Receiver<Message>, backlog: &Backpressure) {
        let (mut people, target) = match layout {
            Layout::Console if understands_escapes(io::stdout().is_terminal()) => {
                (StdStream::stdout(), ProgressDrawTarget::stdout())
            }
            Layout::Console => (StdStream::stdout(), ProgressDrawTarget::hidden()),
            Layout::ConsoleOnStderr => (StdStream::stderr(), ProgressDrawTarget::stderr()),
            Layout::JsonStream => (StdStream::stderr(), ProgressDrawTarget::hidden()),
        };
        let (rows, mut programs) =
            (ProgressBar::with_draw_target(None, target), StdStream::stdout());
        ProgressStyle::with_template("{msg}").into_iter().for_each(|style| rows.set_style(style));
        let mut end = None;
        while end.is_none() {
            let first = match inbox.recv_timeout(FRAME) {
                Err(RecvTimeoutError::Disconnected) => break,
                received => received.ok(),
            };
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::WorkerEvent(index, news) => {
                        backlog.remove(weight(&news));
                        self.add(index as usize, news);
                    }
                    Message::Notice(text) => {
                        self.lines.write(&Event::Notice(text), &mut self.human_output)
                    }
                    Message::End(done) => end = Some(done),
                }
                if self.human_output.len() + self.json_output.len() >= BATCH_BYTES {
                    break;
                }
            }
            programs.write(&std::mem::take(&mut self.json_output));
            if !self.human_output.is_empty() {
                rows.suspend(|| people.write(&std::mem::take(&mut self.human_output)));
            }
            if !rows.is_hidden() {
                rows.set_message(self.rows());
            }
        }
        rows.finish_and_clear();
        end.map(|done| done.send(()));
    }

    fn rows(&self) -> String {
        let width = usize::from(console::Term::stdout().size().1).saturating_sub(1);
        let mut active = self.workers.iter().enumerate().filter(|(_, worker)| !worker.is_over);
        let row = |(index, worker): (usize, &Worker)| {
            let failed = (worker.failed > 0).then(|| format!(", {} failed", worker.failed));
            let count = format!("{}/{}{}  ", worker.done, worker.total, failed.unwrap_or_default());
            let count = if worker.total > 0 { &count } else { "" };
            let row = format!("{}{count}{}", self.label(index), text::one_line(&worker.state));
            console::truncate_str(&row, width, "…").into_owned()
        };
        let mut rows: Vec<_> = active.by_ref().take(MAX_ROWS).map(row).collect();
        rows.extend(
            Some(active.count()).filter(|&more| more > 0).map(|more| format!("… and {more} more")),
        );
        rows.join("\n")
    }

    fn label(&self, index: usize) -> String {
        let (palette, width) = (self.lines.palette, self.workers.len().ilog10() as usize + 1);
        format!(
            "{}{} ",
            palette.reset(),
            palette.paint(DIM, format!("worker {:width$} │", index + 1))
        )
    }

    fn say(&mut self, index: usize, text: &str) {
        let line = format!("{}{}\n", self.label(index), self.masker.text(text));
        self.human_output.extend(line.into_bytes());
    }

    fn add(&mut self, index: usize, news: WorkerEvent) {
        let worker = &mut self.workers[index];
        let line = match news {
            WorkerEvent::AgentOutput(AgentOutput::Output(stream, bytes)) => {
                let unfinished = &mut worker.unfinished[usize::from(stream == Stream::Stderr)];
                let whole = memchr::memrchr(b'\n', &bytes).map(|end| unfinished.len() + end + 1);
                unfinished.extend(bytes);
                let lines: Vec<_> = unfinished.drain(..whole.unwrap_or(0)).collect();
                return String::from_utf8_lossy(&lines)
                    .lines()
                    .for_each(|line| self.add_line(index, line));
            }
            WorkerEvent::AgentOutput(AgentOutput::Note(note)) => note,
            WorkerEvent::Waiting(why) => {
                worker.state.clone_from(&why);
                let since = worker.waits_since.get_or_insert_with(Instant::now);
                if since.elapsed() < PATIENCE || worker.last_told == why {
                    return;
                }
                worker.last_told.clone_from(&why);
                why
            }
            WorkerEvent::Started { pod } => {
                *worker = Worker { state: "starting".to_owned(), ..Worker::default() };
                format!("runs in pod {pod}")
            }
            WorkerEvent::Lost(why) => {
                *worker = Worker::default();
                format!("is lost, and is run again: {why}")
            }
            WorkerEvent::Over(outcome) => {
                worker.is_over = true;
                outcome.map_or_else(|why| format!("is given up: {why}"), |_| "is done".to_owned())
            }
        };
        self.say(index, &text::one_line(&line));
    }

    fn add_line(&mut self, index: usize, line: &str) {
        let Some(mut said) = serde_json::from_str::<Value>(line).ok().filter(Value::is_object)
        else {
            return self.say(index, line);
        };
        let count = self.count(index, &said);
        if self.is_json {
            if !matches!(said["event"].as_str(), Some("run-start" | "run-end")) {
                said["worker"] = (index + 1).into();
                self.json_output.extend(format!("{said}\n").into_bytes());
            }
            return;
        }
        let mut shown = Vec::new();
        self.event(&said).inspect(|event| self.lines.write(event, &mut shown));
        if shown.pop().is_some() {
            let count = count.map(|count| self.lines.palette.paint(DIM, format!("  {count}")));
            let label = self.label(index);
            self.human_output.extend(
                [label.as_bytes(), &shown, count.unwrap_or_default().as_bytes(), b"\n"].concat(),
            );
        }
    }

    /// Gives the worker's progress if a leaf has ended.
    fn count(&mut self, index: usize, said: &Value) -> Option<String> {
        let suite = &self.lines.suite;
        let leaf = self.test_of(said).filter(|&id| suite[id].kind.is_leaf());
        let worker = &mut self.workers[index];
        match (said["event"].as_str()?, leaf) {
            ("run-start", _) => worker.total = said["selected"].as_u64()? as usize,
            ("test-start", Some(leaf)) => worker.state = short_path(suite, leaf),
            ("service", _) if said["status"] == "starting" => {
                worker.state = format!("starting service {}", said["name"].as_str()?);
            }
            ("run-end", _) => "sending its run".clone_into(&mut worker.state),
            ("test-end", Some(leaf)) => {
                worker.done += 1;
                worker.failed +=
                    usize::from(said["status"] == "failed" && !suite.is_tolerated(leaf));
                return Some(format!("{}/{}", worker.done, worker.total));
            }
            _ => {}
        }
        None
    }

    fn test_of(&self, said: &Value) -> Option<TestId> {
        self.ids.get(said["path"].as_str()?).copied()
    }

    /// As far as lines show it.
    fn event(&self, said: &Value) -> Option<Event> {
        let text = |key: &str| said[key].as_str().map(str::to_owned);
        let service = |key| Some(Arc::new(ServiceRef { id: 0, name: text(key)?, owner: None }));
        Some(match said["event"].as_str()? {
            "line" => Event::Output {
                source: self
                    .test_of(said)
                    .map(Source::Test)
                    .or_else(|| service("service").map(Source::Service))?,
                // The worker has left out what is not to be shown.
                stream: Stream::Stdout,
                text: format!(
                    "{}{}\n",
                    if said["stream"] == "system" { "# " } else { "" },
                    text("text")?
                ),
            },
            "test-end" => {
                let test = self.test_of(said)?;
                let status = serde_json::from_value(said["status"].clone()).ok()?;
                let duration = Duration::from_millis(said["durationMs"].as_u64()?);
                let result = TestResult {
                    status,
                    timing: Some(Timing { started: Instant::now(), duration }),
                    error: text("error"),
                    tolerated: status == Status::Failed && self.lines.suite.is_tolerated(test),
                    ..TestResult::default()
                };
                Event::TestEnded { test, result: Box::new(result) }
            }
            "service" => {
                let shown = [ServiceState::Ready, ServiceState::Done, ServiceState::Failed];
                let state = shown.into_iter().find(|state| said["status"] == state.name())?;
                Event::Service { service: service("name")?, state, error: text("error") }
            }
            _ => return None,
        })
    }
}
