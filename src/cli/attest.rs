//! `testfile attest`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::attestation::bundle;
use crate::attestation::predicate::{PREDICATE_TYPE, Predicate, STATEMENT_TYPE, Statement};
use crate::attestation::subject::Subject;
use crate::store::history::History;
use crate::text;
use crate::view::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// NAME@sha256:…, NAME@gitCommit:…, HEAD or a file [default: the run's own]
    #[arg(long)]
    subject: Option<String>,
    /// Attest a run that recorded no subject, for the image or file that --subject names
    #[arg(long)]
    allow_unrecorded_subject: bool,
    /// Sign with this private P-256 key in PEM; without it, write the bare predicate
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    key: Option<PathBuf>,
    /// Where to write it
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let history = History::at(&args.path)?;
    let record = history.find(args.run.as_deref())?.record;
    let project = history.project_directory();
    let asked = args.subject.as_deref().map(|text| Subject::resolve(text, project)).transpose()?;
    let predicate = Predicate::of(&record, asked)
        .with_context(|| format!("cannot attest the run {}", text::one_line(&record.id)))?;
    ensure!(
        args.allow_unrecorded_subject || predicate.testfile.subject_recorded == Some(true),
        "run {} recorded no subject; run `testfile start --subject SUBJECT`, or attest it with \
         --subject and --allow-unrecorded-subject",
        text::one_line(&record.id)
    );
    let subject = predicate.testfile.subject.as_ref();
    let subject = subject.context("the run recorded no subject; name one with --subject")?;
    let content = match &args.key {
        None => predicate.to_json()?,
        Some(key) => {
            let statement = Statement {
                kind: STATEMENT_TYPE.to_owned(),
                subject: vec![subject.clone()],
                predicate_type: PREDICATE_TYPE.to_owned(),
                predicate: &predicate,
            };
            bundle::sign(&serde_json::to_vec(&statement)?, key)?
        }
    };
    output::save_text(&args.output, &content)?;
    let reason = predicate.testfile.reason.as_ref().map(|reason| format!(": {reason}"));
    let outcome =
        format!("{} as {}{}", record.id, predicate.result.name(), reason.unwrap_or_default());
    let kind = if args.key.is_some() { "signed bundle" } else { "unsigned predicate" };
    output::say(&format!(
        "attested {}\nsubject: {subject}\n{kind}: {}",
        text::one_line(&outcome),
        args.output.display()
    ));
    Ok(())
}
