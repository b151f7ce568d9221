//! What to run, with the templates resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::document::model::{self, BodyContainer, Pull, ServiceContainer};
use crate::document::template::Template;
use crate::plan::scope::Scope;
use crate::{env, text};

/// These describe the host, and would mislead programs in a container.
pub fn is_host_only(name: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 11] = [
        "PATH", "HOME", "SHELL", "USER", "LOGNAME", "TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR", "PWD", "OLDPWD",
    ];
    env::is_among(&NAMES, name) || env::describes_windows(name)
}

/// For a history that lies outside the project.
const REPORTS_DIRECTORY: &str = "/testfile/reports";

#[derive(Serialize)]
pub struct Common {
    pub image: String,
    pub env: BTreeMap<String, String>,
    /// With absolute paths.
    pub volumes: Vec<String>,
    pub pull: Option<Pull>,
    pub network: Option<String>,
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
}

#[derive(Serialize)]
pub struct ServiceSpec {
    pub name: String,
    pub common: Common,
    /// As the engine's `-p` takes them.
    pub ports: Vec<String>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub once: bool,
}

pub struct BodySpec {
    pub name: String,
    pub common: Common,
    /// Inside the container.
    pub workdir: String,
    pub options: Vec<String>,
    /// The project, then the folder for the test's report and its list of files.
    pub mounts: Vec<Mount>,
    /// Where a service of the run may be listening on loopback.
    pub ports: BTreeSet<u16>,
}

pub struct Mount {
    pub outer: PathBuf,
    pub inner: String,
}

/// A TCP port of a container, and the port on this side that leads to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub outer: u16,
    pub inner: u16,
}

impl Mapping {
    pub fn parse(text: &str) -> Option<Self> {
        let port = |text: &str| text.parse().ok().filter(|&port| port > 0);
        let (outer, inner) = text.split_once(':')?;
        Some(Self { outer: port(outer)?, inner: port(inner)? })
    }
}

impl Common {
    fn new(written: &model::Container, scope: &Scope, base: &Path) -> Result<Self, String> {
        let image = written.image.resolve(scope)?.trim().to_owned();
        if image.is_empty() {
            return Err("the container's `image` is empty".to_owned());
        }
        let volumes = scope.resolve_all(&written.volumes)?;
        Ok(Self {
            image,
            env: scope.resolve_vars(&written.env)?.into_iter().collect(),
            volumes: volumes.iter().map(|volume| anchored(volume, base)).collect(),
            pull: written.pull,
            network: non_empty(&written.network, scope)?,
            entrypoint: Vec::new(),
            command: Vec::new(),
        })
    }
}

impl ServiceSpec {
    pub fn new(
        name: &str,
        written: &ServiceContainer,
        scope: &Scope,
        once: bool,
    ) -> Result<Self, String> {
        Ok(Self {
            name: name.to_owned(),
            common: Common {
                entrypoint: scope.resolve_all(&written.entrypoint)?,
                command: scope.resolve_all(&written.command)?,
                ..Common::new(&written.common, scope, &scope.workdir)?
            },
            ports: scope.resolve_all(&written.ports)?,
            context: non_empty(&written.context, scope)?,
            namespace: non_empty(&written.namespace, scope)?,
            once,
        })
    }

    /// Without this, a probe of the port that the image listens on could never succeed.
    pub fn publish_by_default(&mut self, probed: impl Iterator<Item = u16>) {
        if self.ports.is_empty() && self.common.network.is_none() {
            self.ports = probed.map(|port| format!("{port}:{port}")).collect();
            self.ports.dedup();
        }
    }

    pub fn published(&self) -> Vec<Mapping> {
        if matches!(self.common.network.as_deref(), Some("host" | "none")) {
            return Vec::new();
        }
        self.ports.iter().filter_map(|text| Mapping::parse(text)).collect()
    }
}

impl BodySpec {
    /// `words` is the command line that the test would have on the host.
    pub fn new(
        name: &str,
        written: &BodyContainer,
        scope: &Scope,
        project: &Path,
        reports: &Path,
        mut words: Vec<String>,
    ) -> Result<Self, String> {
        let mount = non_empty(&written.workdir, scope)?.unwrap_or_else(|| "/workspace".to_owned());
        let directory = scope.workdir.display();
        // The engine would create it, owned by root.
        if !scope.workdir.is_dir() {
            return Err(format!("the working directory {directory} does not exist"));
        }
        let workdir = inside(&scope.workdir, project, &mount).ok_or_else(|| {
            format!(
                "the working directory {directory} is outside the project, which is all that a container sees"
            )
        })?;
        let mut common = Common::new(&written.common, scope, project)?;
        for (name, value) in scope.env.iter() {
            if !is_host_only(name) {
                common.env.entry(name.to_owned()).or_insert_with(|| value.to_owned());
            }
        }
        let mut mounts = vec![Mount { outer: project.to_owned(), inner: mount.clone() }];
        let inner =
            inside(reports, project, &mount).unwrap_or_else(|| REPORTS_DIRECTORY.to_owned());
        // Templates may have put its paths anywhere.
        let outer = text::to_slash_path(reports);
        let texts = common.env.values_mut().chain(&mut words);
        texts.for_each(|text| *text = text.replace(&outer, &inner));
        mounts.push(Mount { outer: reports.to_owned(), inner });
        common.entrypoint = words;
        let options = scope.resolve_all(&written.options)?;
        let options: Vec<_> =
            options.iter().flat_map(|entry| entry.split_whitespace()).map(str::to_owned).collect();
        // Engines refuse the host's network beside another.
        if !options.iter().any(|option| option.starts_with("--net")) {
            common.network.get_or_insert_with(|| "host".to_owned());
        }
        let ports = scope.ports.values().filter_map(|port| port.parse().ok()).collect();
        Ok(Self { name: name.to_owned(), common, workdir, options, mounts, ports })
    }
}

fn non_empty(template: &Option<Template>, scope: &Scope) -> Result<Option<String>, String> {
    let text = template.as_ref().map(|template| template.resolve(scope)).transpose()?;
    Ok(text.filter(|text| !text.is_empty()))
}

/// Where a path of the project is found when that is mounted at `mount`.
fn inside(path: &Path, project: &Path, mount: &str) -> Option<String> {
    // An included file works in its real folder, while the project may be named through a link.
    let real = |path: &Path| dunce::canonicalize(path).ok();
    let relative: PathBuf = match path.strip_prefix(project) {
        Ok(relative) => relative.into(),
        Err(_) => real(path)?.strip_prefix(real(project)?).ok()?.into(),
    };
    Some(match text::to_slash_path(&relative).as_str() {
        "" => mount.to_owned(),
        relative => format!("{}/{relative}", mount.trim_end_matches('/')),
    })
}

/// Makes a relative source absolute. A bare name is a volume of the engine, and stays.
fn anchored(volume: &str, base: &Path) -> String {
    match volume.split_once(':') {
        Some((source, rest))
            if (source.starts_with('.') || source.contains(std::path::is_separator))
                && !Path::new(source).has_root() =>
        {
            format!("{}:{rest}", path_clean::clean(base.join(source)).display())
        }
        _ => volume.to_owned(),
    }
}
