//! `testfile inspect`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::inspect_run;
use super::json_flag::JsonFlag;
use super::selection::SelectionArgs;
use crate::document::model::MatrixValues;
use crate::plan::suite::Kind;
use crate::run::load::LoadedSuite;
use crate::text;
use crate::view::output::{self};
use crate::view::text::suite::{list_own_tags, render_tree};

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    recorded: Option<Recorded>,
    /// A Testfile, or a folder that holds one
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(Debug, clap::Subcommand)]
enum Recorded {
    /// Show a recorded run with its timeline, or its logs
    Run(inspect_run::Args),
}

#[derive(Serialize)]
struct Listing<'a> {
    path: &'a Path,
    services: Vec<&'a str>,
    count: usize,
    tests: Vec<ListedTest<'a>>,
}

#[derive(Serialize)]
struct ListedTest<'a> {
    path: &'a str,
    name: &'a str,
    kind: Kind,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tags: &'a [String],
    #[serde(skip_serializing_if = "MatrixValues::is_empty")]
    matrix: &'a MatrixValues,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    services: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<&'a Vec<String>>,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(Recorded::Run(args)) = &args.recorded {
        return inspect_run::run(args);
    }
    let loaded = LoadedSuite::from(&args.path, &[])?;
    let selection = args.selection.to_options().select(&loaded)?;
    let suite = &loaded.suite;
    let services: Vec<_> = suite.document.context.services.keys().map(String::as_str).collect();
    if args.json.is_set() {
        let listed = |id| {
            let node = &suite[id];
            ListedTest {
                path: &node.path,
                name: &node.name,
                kind: node.kind,
                tags: list_own_tags(suite, id),
                matrix: &node.matrix,
                services: node.service_names(),
                files: selection.files.get(&id),
            }
        };
        let tests: Vec<_> = selection.tests().map(listed).collect();
        return args.json.write(&Listing {
            path: &suite.file,
            services,
            count: tests.len(),
            tests,
        });
    }
    let heading = if services.is_empty() {
        String::new()
    } else {
        format!("services: {}\n\n", services.join(", "))
    };
    output::print(&format!(
        "{heading}{}\n{}\n",
        render_tree(suite, &selection, |_| None),
        text::count(selection.leaves(suite).count(), "test")
    ))
}
