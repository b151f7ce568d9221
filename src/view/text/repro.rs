//! How to run a recorded test again, and what it had around it.

use std::fmt::Write;

use super::{MAX_LINE_LEN, duration, time};
use crate::analysis::repro::{Repro, Service};
use crate::model::record::in_brackets;
use crate::store::run::Run;
use crate::terminal::style::{BOLD, DIM, Palette};
use crate::text;

pub fn render(repro: &Repro, run: &Run, palette: Palette) -> String {
    let (test, source) = (&repro.test, &repro.run.heading);
    let title = format!("{}{}", test.path, in_brackets(&source.variants));
    let outcome = [
        Some(palette.status(test.status, test.status.name())),
        test.duration_ms.map(|ms| format!(" after {}", duration(ms))),
        test.error.as_ref().map(|error| format!(": {}", text::one_line(error))),
    ];
    let machine = source.machine.as_ref().map(|machine| format!(", on {machine}"));
    let place = format!(
        "run {}, {} UTC{}",
        source.id,
        time(source.started_at),
        machine.unwrap_or_default()
    );
    let mut out = format!(
        "{} {} {}\n  {}\n",
        palette.symbol(test.status, false),
        palette.paint(BOLD, text::one_line(&title)),
        outcome.into_iter().flatten().collect::<String>(),
        palette.paint(DIM, text::one_line(&place))
    );
    let mut section = |title: &str, rows: Vec<String>| {
        if !rows.is_empty() {
            let _ = writeln!(out, "\n{}", palette.paint(BOLD, title));
        }
        rows.iter().for_each(|row| _ = writeln!(out, "  {}", text::one_line(row)));
    };
    let assignment = |(name, value): (&String, &String)| {
        format!("{}={}", text::shell_word(name), text::shell_word(value))
    };
    let handed = &repro.run.from_environment;
    let commit = run.record.ci.as_ref().and_then(|ci| ci.commit.as_ref());
    section("It ran at this commit:", commit.cloned().into_iter().collect());
    section("Run it again:", vec![repro.command.clone()]);
    section(
        "Or open a shell with its services and environment:",
        vec![repro.shell_command.clone()],
    );
    let variables = handed.variables.iter().map(|name| format!("TESTFILE_ENV_{name}"));
    let secrets = handed.secrets.iter().map(|name| format!("TESTFILE_SECRET_{name}"));
    section("Set these first; their values were not recorded:", variables.chain(secrets).collect());
    section("Environment:", repro.env.iter().map(assignment).collect());
    let file = |reference: &String| Some(run.file(reference)?.display().to_string());
    let service = |service: &Service| {
        let status = service.status.as_deref().unwrap_or("not started");
        let log = service.log.as_ref().and_then(file).map(|log| format!("  {log}"));
        format!("{} ({status}){}", service.name, log.unwrap_or_default())
    };
    section("Services:", repro.services.iter().map(service).collect());
    section("Artifacts:", repro.artifacts.iter().filter_map(file).collect());
    let tail = text::shown(repro.log_tail.as_deref().unwrap_or_default(), MAX_LINE_LEN);
    section("End of its log:", tail.lines().map(|line| line.replace('\t', "    ")).collect());
    out
}
