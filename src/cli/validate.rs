//! `testfile validate`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::json_flag::JsonFlag;
use crate::plan::selection::Selection;
use crate::plan::suite::ROOT;
use crate::plan::{input_set, lint, preview, split};
use crate::run::load::{LoadedSuite, describe_override};
use crate::text;
use crate::view::output::{self, mask_env_secrets};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Testfile, or a folder that holds one
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Print only the digest of the file, its includes and overrides, for `verify --config`
    #[arg(long, conflicts_with = "json")]
    digest: bool,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let checked = LoadedSuite::from(&args.path, &[]).and_then(|loaded| {
        split::find(&loaded.suite, &loaded.host, &Selection::whole(&loaded.suite))?;
        Ok(loaded)
    });
    let loaded = match checked {
        Err(error) if args.json.is_set() => {
            let (message, summary) =
                (mask_env_secrets(&error.to_string()), mask_env_secrets(&error.summary()));
            args.json.write(&json!({"path": args.path.to_string_lossy(), "valid": false, "message": message, "errors": [summary]}))?;
            return Ok(ExitCode::FAILURE);
        }
        loaded => loaded?,
    };
    let suite = &loaded.suite;
    if args.digest {
        output::print(&format!("{}\n", suite.document.digest))?;
        return Ok(ExitCode::SUCCESS);
    }
    let overrides = loaded.masked_overrides(&preview::secrets(suite, &loaded.host));
    let warnings: Vec<_> = input_set::describe_unmatched_patterns(suite, &loaded.host)
        .into_iter()
        .chain(lint::describe_multiline_commands(suite, suite.subtree(ROOT)))
        .map(|line| mask_env_secrets(&line))
        .collect();
    if args.json.is_set() {
        let path = suite.file.to_string_lossy();
        let mut result = json!({"path": path, "valid": true, "overrides": overrides});
        if !warnings.is_empty() {
            result["warnings"] = warnings.into();
        }
        args.json.write(&result)?;
    } else {
        warnings.iter().for_each(|warning| output::warn(warning));
        let notes: String =
            overrides.iter().map(|setting| describe_override(setting) + "\n").collect();
        output::print(&format!(
            "{notes}{} is valid: {}\n",
            suite.file.display(),
            text::count(suite.leaves_below(ROOT).count(), "test")
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
