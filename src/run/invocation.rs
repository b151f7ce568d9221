//! Describes the command line of a run for its record.

use std::cell::LazyCell;
use std::path::Path;

use super::RunOptions;
use crate::container::Kind;
use crate::env::Env;
use crate::model::invocation::Invocation;
use crate::secrets::registry::SecretRegistry;
use crate::text;

const SECRET_PREFIX: &str = "TESTFILE_SECRET_";

pub fn describe_invocation(
    options: &RunOptions,
    host_env: &Env,
    secrets: &SecretRegistry,
) -> Invocation {
    // Most runs have no text to mask.
    let masker = LazyCell::new(|| secrets.log_masker());
    let mask = |text: &String| masker.text(text);
    let engine = Kind::pinned(options.engine, host_env).ok().flatten();
    let image = options.workers.as_ref().map(|pool| &pool.image);
    let forwarded = options.forward_env.iter().filter(|name| host_env.get(name).is_some()).cloned();
    let handed = host_env.below(SECRET_PREFIX).map(|(name, _)| format!("{SECRET_PREFIX}{name}"));
    Invocation {
        path: format_relative_path(&options.path).as_ref().map(mask),
        engine: engine.filter(|_| image.is_none()).map(|engine| engine.name().to_owned()),
        worker_image: image.map(mask),
        subject: options.subject.as_ref().map(mask),
        forward_env: options.forward_env.iter().map(mask).collect(),
        host_variables: forwarded.chain(handed).collect(),
        no_cache: options.no_cache,
    }
}

/// Relative where possible, so that it is valid in another checkout. `None` for `.`.
fn format_relative_path(path: &Path) -> Option<String> {
    let working_directory = path.is_absolute().then(std::env::current_dir).and_then(Result::ok);
    let relative = working_directory.and_then(|directory| path.strip_prefix(directory).ok());
    Some(text::to_slash_path(relative.unwrap_or(path))).filter(|path| !matches!(&**path, "" | "."))
}
