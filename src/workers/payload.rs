//! What of this machine a worker gets: the project, and the variables that a test would see here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::agent::file_sync::{self, Name};
use crate::container::{IMAGE_VARIABLE, is_host_only};
use crate::env::Env;
use crate::plan::preview;
use crate::plan::scope::Host;
use crate::plan::selection::Selection;
use crate::plan::suite::Suite;
use crate::{git, text};

const ALWAYS: [&str; 5] = [
    "TESTFILE_ENV_*",
    "TESTFILE_SECRET_*",
    "TESTFILE_CONFIG_*",
    "TESTFILE_CDEVENTS_URL",
    IMAGE_VARIABLE,
];

pub fn variables(suite: &Suite, host: &Host, selection: &Selection) -> BTreeMap<String, String> {
    let mut env = Env::default();
    env.forward(&host.env, &ALWAYS.map(str::to_owned));
    env.forward(&host.env, &host.forward);
    let contexts = selection.tests().map(|id| &suite[id].written.context);
    for context in contexts.chain([&suite.document.context]) {
        env.forward(&host.env, &context.forward_env);
        env.forward(&host.env, &context.secrets);
    }
    env.set("TESTFILE_ENGINE", "kubernetes");
    // A wildcard may match these, and the worker would then lose its shell or its cluster.
    let is_local =
        |name: &str| is_host_only(name) || name == "KUBECONFIG" || name.starts_with("KUBERNETES_");
    let portable = env.iter().filter(|(name, _)| !is_local(name));
    portable.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// What the run needs even if git ignores it: the Testfile, and the env files that hold its secrets.
pub fn needed_files(suite: &Suite, host: &Host, selection: &Selection) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::from([suite.file.clone()]);
    preview::walk(
        suite,
        host,
        |id| selection.includes(id),
        |_, levels| files.extend(levels.iter().flat_map(|level| level.scope.env_files.clone())),
    );
    files
}

pub fn pack(root: &Path, needed: &BTreeSet<PathBuf>, file: &Path) -> Result<()> {
    let real_root = dunce::canonicalize(root)?;
    // By its real folder, or a file behind a linked one would go twice.
    let name_of = |file: &PathBuf| {
        let file = dunce::canonicalize(file.parent()?).ok()?.join(file.file_name()?);
        Some(text::to_slash_path(file.strip_prefix(&real_root).ok()?).into_bytes())
    };
    let needed: Vec<_> = needed.iter().filter_map(name_of).collect();
    let mut names = BTreeSet::new();
    add_unignored(root, &[], &mut names)?;
    if names.is_empty() {
        // Git knows nothing of this project, so all of it goes.
        names.insert(Name::new());
    } else {
        names.extend(needed.iter().cloned());
    }
    let mut out = BufWriter::new(GzEncoder::new(File::create(file)?, Compression::fast()));
    file_sync::pack(root, names.into_iter().rev().collect(), &needed, &mut out)?;
    Ok(out.into_inner().map_err(|error| error.into_error())?.finish()?.flush()?)
}

fn add_unignored(directory: &Path, prefix: &[u8], names: &mut BTreeSet<Name>) -> Result<()> {
    for name in git::unignored_files(directory)? {
        let name = name.trim_suffix(b"/");
        let path = directory.join(file_sync::path_of(name));
        match path.symlink_metadata() {
            Ok(found) if !found.is_dir() => drop(names.insert([prefix, name].concat())),
            // A submodule, or another repository inside this one.
            Ok(_) if path.join(".git").exists() => {
                add_unignored(&path, &[prefix, name, b"/"].concat(), names)?;
            }
            _ => {}
        }
    }
    Ok(())
}
