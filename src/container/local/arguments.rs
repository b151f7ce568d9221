//! The command line that creates a container. No environment value appears on it.

use std::io::{self, Write};

use tempfile::NamedTempFile;

use crate::container::spec::Common;
use crate::document::model::Pull;
use crate::env::{Env, is_essential};

/// Variables that begin so would steer the engine's own program.
#[rustfmt::skip]
const ENGINE_ENV_PREFIXES: [&str; 14] = [
    "DOCKER_", "CONTAINER", "_CONTAINER", "PODMAN_", "BUILDAH_", "REGISTRY_", "STORAGE_", "XDG_", "SSL_", "SSH_",
    "DBUS_", "LD_", "DYLD_", "GO",
];
/// Engines read an env file by lines of at most 64 KiB.
const MAX_LINE_LEN: usize = 60_000;

pub struct Creation {
    pub arguments: Vec<String>,
    /// For the engine's program: the host's, and what `--env NAME` copies from it.
    pub env: Env,
    _env_file: Option<NamedTempFile>,
}

impl Creation {
    /// `flags` come after those that `common` gives, and so have the last word.
    pub fn new(common: &Common, flags: Vec<String>, host: &Env) -> io::Result<Self> {
        // Otherwise podman's `rm --force` would first wait ten seconds.
        let mut arguments = vec!["create".to_owned(), "--stop-timeout=0".to_owned()];
        let (mut env, mut lines) = (host.clone(), String::new());
        for (name, value) in &common.env {
            if would_steer(name, value, host) && fits_a_line(value) {
                lines += &format!("{name}={value}\n");
            } else {
                env.set(name, value);
                arguments.push(format!("--env={name}"));
            }
        }
        let env_file = (!lines.is_empty()).then(NamedTempFile::new).transpose()?;
        if let Some(file) = &env_file {
            file.as_file().write_all(lines.as_bytes())?;
            arguments.push(format!("--env-file={}", file.path().display()));
        }
        arguments.extend(common.volumes.iter().map(|volume| format!("--volume={volume}")));
        arguments.extend(common.network.iter().map(|network| format!("--network={network}")));
        arguments.extend(common.pull.map(|pull| {
            let policy = match pull {
                Pull::Always => "always",
                Pull::Missing => "missing",
                Pull::Never => "never",
            };
            format!("--pull={policy}")
        }));
        // Docker takes only the program here; its arguments go before the command.
        arguments
            .extend(common.entrypoint.first().map(|program| format!("--entrypoint={program}")));
        arguments.extend(flags);
        arguments.extend(["--".to_owned(), common.image.clone()]);
        arguments.extend(common.entrypoint.iter().skip(1).chain(&common.command).cloned());
        Ok(Self { arguments, env, _env_file: env_file })
    }
}

fn would_steer(name: &str, value: &str, host: &Env) -> bool {
    let upper = name.to_ascii_uppercase();
    match host.get(name) {
        Some(own) => own != value,
        None => {
            is_essential(name)
                || upper.ends_with("_PROXY")
                || ENGINE_ENV_PREFIXES.iter().any(|start| upper.starts_with(start))
        }
    }
}

fn fits_a_line(value: &str) -> bool {
    value.len() < MAX_LINE_LEN && !value.contains(['\n', '\r'])
}
