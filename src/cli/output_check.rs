//! Finds the output file on a command line.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgMatches;

use crate::export::Reporter;
use crate::run::output_file::{OutputKind, ensure_replaceable};

/// Checks a command's output flag before the command starts. `ci` and `archive pack` call
/// [`ensure_replaceable`] themselves, because their file need not be on the command line.
pub fn check_arguments(mut matches: &ArgMatches) -> Result<()> {
    let mut names = Vec::new();
    while let Some((name, inner)) = matches.subcommand() {
        names.push(name);
        matches = inner;
    }
    let command = names.join(" ");
    let (flag, kind) = match command.as_str() {
        "start" => match matches.get_one::<Reporter>("reporter") {
            Some(&reporter) => ("output", OutputKind::Report(reporter)),
            None => return Ok(()),
        },
        "report" => ("output", OutputKind::HtmlReport),
        "timings" => ("output", OutputKind::Timings),
        "attest" => ("output", OutputKind::Attestation),
        command => ("json", OutputKind::Json(command)),
    };
    let dash_is_stdout = matches!(kind, OutputKind::Report(_) | OutputKind::HtmlReport);
    match matches.try_get_one::<PathBuf>(flag) {
        Ok(Some(path)) if !(dash_is_stdout && path == "-") => ensure_replaceable(path, kind),
        _ => Ok(()),
    }
}
