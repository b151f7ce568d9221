//! `testfile inspect run`.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::json_flag::JsonFlag;
use crate::analysis::{lookup, transcript};
use crate::store::history::History;
use crate::store::run::Run;
use crate::terminal::std_stream::StdStream;
use crate::view::output::{self};
use crate::view::text::run;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run's id, or the start of it; by default the latest
    id: Option<String>,
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Print this test's log as it is, or all logs
    #[arg(long, value_name = "TEST", conflicts_with = "json")]
    log: Option<Option<String>>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> Result<()> {
    let run = History::at(&args.path)?.find(args.id.as_deref())?;
    if let Some(test) = &args.log {
        let mut log = open_log(&run, test.as_deref())?;
        return output::stream(|out| Ok(io::copy(&mut log, out).map(drop)?));
    }
    let columns = console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    args.json.or_text(&run.record, |_| run::render(&run, columns, StdStream::stdout().palette()))
}

fn open_log(run: &Run, test: Option<&str>) -> Result<Box<dyn Read>> {
    let Some(path) = test else {
        let whole = transcript::Transcript::of(run);
        ensure!(!whole.is_empty(), "this run has no logs");
        return Ok(Box::new(whole));
    };
    Ok(Box::new(File::open(lookup::log(run, lookup::test(&run.record, path, &[])?)?)?))
}
