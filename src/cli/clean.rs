//! `testfile clean`: removes the containers and pods of runs that died.

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::{Error, Result, ensure};

use crate::container::Kind;
use crate::container::clean::{Finding, Request, Verdict, clean};
use crate::env::Env;
use crate::text;
use crate::view::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Search only this engine [default: TESTFILE_ENGINE, else podman and Docker, and in a pod Kubernetes]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    engine: Option<Kind>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace to search
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Also remove this run of another machine, which you know to be dead
    #[arg(long, value_name = "ID")]
    run: Vec<String>,
    /// List what would be removed
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let host = Env::of_host();
    let names_a_cluster = args.context.is_some() || args.namespace.is_some();
    let engine = args.engine.or(names_a_cluster.then_some(Kind::Kubernetes));
    let request = Request {
        engine: Kind::pinned(engine, &host).map_err(Error::msg)?,
        context: args.context.as_deref(),
        namespace: args.namespace.as_deref(),
        runs: &args.run,
        is_dry_run: args.dry_run,
    };
    let report = clean(&request, &host).map_err(Error::msg)?;
    ensure!(
        !report.searched.is_empty(),
        "no container engine could be searched: {}{}",
        if report.troubles.is_empty() {
            "none was found".into()
        } else {
            report.troubles.join("; ")
        },
        if request.engine.is_none() { Kind::format_opt_in_hint(&host) } else { "" }
    );
    report.troubles.iter().for_each(|trouble| output::warn(&format!("not searched: {trouble}")));

    let (mut lines, mut is_complete) = (String::new(), true);
    for Finding { run, verdict, objects } in &report.findings {
        let (run, count) = (text::one_line(run), text::count(objects.len(), "object"));
        match verdict {
            Verdict::Live => writeln!(lines, "kept {count} of run {run}, which is still going")?,
            Verdict::Unknown => writeln!(
                lines,
                "kept {count} of run {run}, which was started elsewhere; if it is dead, add --run {run}"
            )?,
            Verdict::Dead => {
                for (object, trouble) in objects {
                    match trouble {
                        Some(cause) => output::warn(&format!("cannot remove {object}: {cause}")),
                        None if args.dry_run => writeln!(lines, "would remove {object}")?,
                        None => writeln!(lines, "removed {object}")?,
                    }
                    is_complete &= trouble.is_none();
                }
            }
        }
    }
    if report.findings.is_empty() {
        writeln!(lines, "nothing to remove in {}", report.searched.join(", "))?;
    }
    output::print(&lines)?;
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
