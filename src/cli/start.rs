//! `testfile start`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::selection::SelectionArgs;
use crate::container::Kind;
use crate::export::Reporter;
use crate::model::legs::MAX_LEGS;
use crate::model::record::Pairs;
use crate::run::{self, RunOptions, WorkerPool};
use crate::secrets::source::redact_argument;
use crate::text;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Testfile, or a folder that holds one
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Also show the output of services and the runner's own notes
    #[arg(short, long)]
    verbose: bool,
    /// Stop everything at the first failure that is not tolerated
    #[arg(long)]
    fail_fast: bool,
    /// Run at most N tests at a time
    #[arg(long, value_name = "N")]
    max_parallel: Option<NonZeroUsize>,
    /// Run tests even if the cache holds a pass
    #[arg(long)]
    no_cache: bool,
    /// Pass on the variables with this name; `*` is a wildcard
    #[arg(long, value_name = "PATTERN", value_parser = super::forward_env::PatternParser)]
    forward_env: Vec<String>,
    /// Override a value of the Testfile, such as `env.MODE=fast`
    #[arg(short, long, value_name = "PATH=VALUE")]
    config: Vec<String>,
    /// The container engine [default: TESTFILE_ENGINE, else the first that answers; Kubernetes only in a pod]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    engine: Option<Kind>,
    /// Record what tells this run from its siblings, such as `platform=linux`
    #[arg(long, value_name = "KEY=VALUE")]
    variant: Vec<String>,
    /// Record a label to search by
    #[arg(short, long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// Record what is under test, for `attest`: NAME@sha256:…, a file, or HEAD
    #[arg(long)]
    subject: Option<String>,
    /// Send CDEvents to this address [default: TESTFILE_CDEVENTS_URL]
    #[arg(long, value_name = "URL")]
    cdevents: Option<String>,
    /// Write a report after the run
    #[arg(long, value_name = "FORMAT")]
    reporter: Option<Reporter>,
    /// Where the report goes; `-`, the default, is stdout
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the run's events as lines of JSON
    #[arg(long)]
    json_stream: bool,
    /// List what would run, and what the cache would answer
    #[arg(long)]
    dry_run: bool,
    /// Run again whenever a file of the project changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    workers: WorkerArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Workers")]
struct WorkerArgs {
    /// Run the tests as N shards, each in a pod of the cluster, and merge them
    #[arg(
        long,
        value_name = "N",
        requires = "image",
        conflicts_with = "shard",
        value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LEGS))
    )]
    workers: Option<u32>,
    /// The image of those pods; it needs what the tests need, and nothing of ours
    #[arg(long, requires = "workers", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let variants = args.variant.iter().map(|text| parse_pair("--variant", text));
    let workers = args.workers.workers.zip(args.workers.image);
    let options = RunOptions {
        path: args.path,
        verbose: args.verbose,
        fail_fast: args.fail_fast,
        max_parallel: args.max_parallel,
        no_cache: args.no_cache,
        forward_env: args.forward_env,
        config: args.config,
        engine: args.engine,
        variants: variants.collect::<Result<_>>()?,
        labels: parse_labels(&args.label)?,
        subject: args.subject,
        cdevents: args.cdevents,
        reporter: args.reporter,
        output: args.output,
        json_stream: args.json_stream,
        selection: args.selection.to_options(),
        workers: workers.map(|(size, image)| WorkerPool { size, image }),
        ..RunOptions::default()
    };
    match (args.dry_run, args.watch) {
        (true, _) => run::print_plan(&options).map(|()| ExitCode::SUCCESS),
        (_, true) => run::watch_and_run(&options),
        _ => run::load_and_run(&options),
    }
}

fn parse_labels(texts: &[String]) -> Result<Pairs> {
    let mut labels = Pairs::new();
    for text in texts {
        let (key, value) = parse_pair("--label", text)?;
        ensure!(!labels.contains_key(&key), "the label `{key}` is given twice");
        labels.insert(key, value);
    }
    Ok(labels)
}

fn parse_pair(flag: &str, text: &str) -> Result<(String, String)> {
    text::pair(text)
        .with_context(|| format!("{flag} `{}`: expected KEY=VALUE", redact_argument(text)))
}
