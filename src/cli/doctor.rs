//! `testfile doctor`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::json_flag::JsonFlag;
use super::selection::FilterArgs;
use crate::doctor::{self, Check, Health, Subject};
use crate::plan::preview;
use crate::run::load::LoadedSuite;
use crate::store::history::History;
use crate::terminal::std_stream::StdStream;
use crate::terminal::style::{BAD, DIM, GOOD, NOTABLE, Palette};
use crate::text;
use crate::view::output::{self};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Testfile, or a folder that holds one
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let history = History::at(&args.path).or_else(|_| History::at(".".as_ref()))?;
    let report = match LoadedSuite::from(&args.path, &[]) {
        Ok(LoadedSuite { ref suite, ref host, .. }) => {
            let selection = &args.filters.to_filters().select(suite)?;
            let subject = Subject { suite, host, selection, asks_every_engine: true };
            let mut report = doctor::examine(Ok(subject), &history);
            let masker = preview::secrets(suite, host).masker();
            for check in &mut report.checks {
                let texts = [&mut check.name, &mut check.detail].into_iter().chain(&mut check.hint);
                texts.for_each(|text| *text = masker.text(text));
            }
            report
        }
        Err(error) => {
            doctor::examine(Err(output::mask_env_secrets(&error.mask_message())), &history)
        }
    };
    if args.json.is_set() {
        args.json.write(&report)?;
    } else {
        let palette = StdStream::stdout().palette();
        output::print(&report.checks.iter().map(|check| row(check, palette)).collect::<String>())?;
    }
    Ok(if report.status == Health::Fail { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub fn row(check: &Check, palette: Palette) -> String {
    let mark = match check.status {
        Health::Ok => palette.paint(GOOD, "ok  "),
        Health::Warn => palette.paint(NOTABLE, "warn"),
        Health::Fail => palette.paint(BAD, "fail"),
    };
    let hint = check.hint.as_ref().map(|hint| format!("      {}\n", palette.paint(DIM, hint)));
    let (name, detail) = (text::one_line(&check.name), text::one_line(&check.detail));
    format!("{mark}  {name}: {detail}\n{}", hint.unwrap_or_default())
}
