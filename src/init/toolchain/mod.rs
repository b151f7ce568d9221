//! Projects that are known by their manifest, and what their tools need from the host.

mod compiled;
mod node;
mod python;

use anyhow::Result;

use super::directory::{Directory, Source};
use super::draft::Draft;

/// For downloads behind a proxy or with a company's certificates.
const NETWORK: [&str; 3] = ["*_PROXY", "*_proxy", "SSL_CERT_*"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Toolchain {
    Node,
    Python,
    Cargo,
    Go,
    Maven,
    Gradle,
}

/// The toolchains of a folder, each with its leading manifest.
pub fn manifests(directory: &Directory) -> impl Iterator<Item = (Toolchain, &'static str)> {
    let found = |toolchain: Toolchain| Some((toolchain, directory.first(toolchain.manifests())?));
    Toolchain::ALL.into_iter().filter_map(found)
}

impl Toolchain {
    const ALL: [Self; 6] =
        [Self::Node, Self::Python, Self::Cargo, Self::Go, Self::Maven, Self::Gradle];

    pub fn of_manifest(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|toolchain| {
            toolchain.manifests().iter().any(|known| known.eq_ignore_ascii_case(name))
        })
    }

    #[rustfmt::skip]
    fn manifests(self) -> &'static [&'static str] {
        match self {
            Self::Node => &["package.json"],
            Self::Python => &[
                "pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "tox.toml", "pytest.ini",
                "manage.py", "requirements.txt", "requirements-dev.txt", "conftest.py",
            ],
            Self::Cargo => &["Cargo.toml"],
            Self::Go => &["go.work", "go.mod"],
            Self::Maven => &["pom.xml"],
            Self::Gradle => &["build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"],
        }
    }

    /// What every test needs; tools that download as they go also get [`NETWORK`]. Wider patterns
    /// would let credentials in: `CARGO_REGISTRY_TOKEN`, `GOOGLE_*`.
    #[rustfmt::skip]
    pub fn variables<'a>(self) -> impl Iterator<Item = &'a str> {
        let own: &[&str] = match self {
            Self::Node => &["NODE_OPTIONS", "NODE_EXTRA_CA_CERTS", "COREPACK_HOME", "VOLTA_HOME"],
            Self::Python => &["PYENV_*", "UV_CACHE_DIR", "UV_PYTHON*"],
            Self::Cargo => &[
                "CARGO_HOME", "CARGO_BUILD_*", "CARGO_HTTP_*", "CARGO_INCREMENTAL", "CARGO_NET_*",
                "CARGO_TARGET_*", "RUSTC_WRAPPER", "RUSTFLAGS", "RUSTUP_*",
            ],
            Self::Go => &[
                "CGO_*", "GOCACHE", "GOFLAGS", "GOMODCACHE", "GONO*", "GOPATH", "GOPRIVATE",
                "GOPROXY", "GOROOT", "GOSUMDB", "GOTOOLCHAIN",
            ],
            Self::Maven => &["JAVA_HOME*", "JAVA_TOOL_OPTIONS", "MAVEN_ARGS", "MAVEN_OPTS"],
            Self::Gradle => &[
                "ANDROID_HOME", "GRADLE_OPTS", "GRADLE_USER_HOME", "JAVA_HOME*", "JAVA_TOOL_OPTIONS",
            ],
        };
        let network: &[&str] = if matches!(self, Self::Cargo | Self::Go) { &NETWORK } else { &[] };
        own.iter().chain(network).copied()
    }

    /// An official image that also has curl and git.
    pub fn image(self) -> &'static str {
        match self {
            Self::Node => "node:26",
            Self::Python => "python:3",
            Self::Cargo => "rust:1",
            Self::Go => "golang:1",
            Self::Maven => "maven:3-eclipse-temurin-21",
            Self::Gradle => "gradle:jdk21",
        }
    }

    pub fn import(self, source: &Source, draft: &mut Draft) -> Result<()> {
        draft.toolchains.insert(self);
        match self {
            Self::Node => node::import(source, draft),
            Self::Python => python::import(source, draft),
            Self::Cargo => compiled::cargo(source, draft),
            Self::Go => compiled::go(source, draft),
            Self::Maven => compiled::maven(source, draft),
            Self::Gradle => compiled::gradle(source, draft),
        }
    }
}

/// The first name that a manifest in the project's own folder gives.
fn name_project(source: &Source, name: Option<&str>, draft: &mut Draft) {
    if source.directory.is_top() && draft.name.is_none() {
        draft.name = name.filter(|name| !name.is_empty()).map(str::to_owned);
    }
}
