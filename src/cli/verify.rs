//! `testfile verify`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::prune;
use crate::attestation::bundle::{self, MAX_BUNDLE_MIB};
use crate::attestation::gate::Gate;
use crate::attestation::predicate::{Details, Outcome};
use crate::attestation::subject::Subject;
use crate::document::parse_duration;
use crate::model::record::describe_pairs;
use crate::text;
use crate::view::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Sigstore bundle, from `attest --key` or from cosign
    file: PathBuf,
    /// The signer's public P-256 key in PEM
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    key: PathBuf,
    /// What is to be released: NAME@sha256:…, NAME@gitCommit:…, HEAD or a file
    #[arg(long)]
    subject: String,
    /// Accept a run that did not record the subject when it started
    #[arg(long)]
    allow_unrecorded_subject: bool,
    /// This test, or all tests of this group, must have run and passed [default: the whole suite ran]
    #[arg(long, value_name = "PATH")]
    require: Vec<String>,
    /// The Testfile must have had this digest, as `validate --digest` prints it
    #[arg(long, value_name = "SHA256", value_parser = parse_digest)]
    config: Option<String>,
    /// The run must have started at most this long ago, such as 30m, 24h or 7d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    max_age: Option<Duration>,
}

pub fn run(args: &Args) -> Result<()> {
    let gate = Gate {
        subject: Subject::resolve(&args.subject, Path::new("."))?,
        allows_unrecorded_subject: args.allow_unrecorded_subject,
        required: &args.require,
        config: args.config.as_deref(),
        max_age: args.max_age,
    };
    let check =
        || gate.check(&bundle::open(&text::read_file(&args.file, MAX_BUNDLE_MIB)?, &args.key)?);
    let predicate = check().with_context(|| format!("{} is refused", args.file.display()))?;
    output::print(&format!(
        "verified {}\nrun {} of {}: {}, {} passed\n{}",
        gate.subject,
        text::one_line(&predicate.testfile.run_id),
        predicate.testfile.started_at,
        predicate.result.name(),
        text::count(predicate.passed_tests.len(), "test"),
        format_exceptions(&predicate.testfile),
    ))
}

/// One line for each test that neither passed nor failed the run, each override and each narrowed leg.
fn format_exceptions(details: &Details) -> String {
    let overrides = details.overrides.iter().flatten().map(String::as_str).collect();
    let sections = [
        // In a run that passed, `Failed` means that an enclosing group tolerated the failure.
        ("tolerated", details.list_innermost_paths(&[Outcome::Tolerated, Outcome::Failed])),
        ("overridden", overrides),
    ];
    let mut lines = String::new();
    for leg in &details.narrowed_legs {
        let variants = describe_pairs(&leg.variants.clone().into_iter().collect());
        let title = if variants.is_empty() { "the leg without variants" } else { &variants };
        lines += &format!(
            "narrowed: {} selected {} of {}\n",
            text::one_line(title),
            leg.selected_count,
            text::count(leg.suite_count, "test")
        );
    }
    for path in details.list_innermost_paths(&[Outcome::Skipped]) {
        let reason = details.get_skip_reason(path).map_or_default(|reason| format!(" ({reason})"));
        lines += &format!("skipped: {}\n", text::one_line(&format!("{path}{reason}")));
    }
    for (label, paths) in sections {
        lines.extend(paths.iter().map(|path| format!("{label}: {}\n", text::one_line(path))));
    }
    lines
}

fn parse_digest(text: &str) -> Result<String, &'static str> {
    let hex = text.trim().trim_start_matches("sha256:");
    let is_whole = hex::decode(hex).is_ok_and(|bytes| bytes.len() == 32);
    is_whole.then(|| hex.to_owned()).ok_or("expected 64 hex digits")
}

fn parse_age(text: &str) -> Result<Duration, &'static str> {
    let age = prune::parse_age(text).ok().or_else(|| parse_duration(text.trim()));
    age.ok_or("expected a time such as 30m, 24h or 7d")
}
