//! A checked Testfile, with `include` and `foreach` expanded and templates still unresolved.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;

use super::condition::Condition;
use super::diagnostic::Span;
use super::template::Template;

pub type Vars = IndexMap<String, Template>;
pub type Services = IndexMap<String, Service>;
pub type MatrixValues = IndexMap<Arc<str>, Arc<str>>;

#[derive(Debug)]
pub struct Document {
    pub name: Option<String>,
    pub context: Context,
    pub test: Arc<Test>,
    /// The SHA-256 of the file, its includes and the overrides, in hex.
    pub digest: String,
}

/// What a document and a test both give to everything below them.
#[derive(Debug, Default)]
pub struct Context {
    pub env: Vars,
    pub env_files: Vec<Template>,
    /// How many leading `env_files` come from the top level of an included file. `None` unless
    /// such a file contributes `envFile`, `forwardEnv` or `secrets`.
    pub included_env_file_count: Option<usize>,
    pub forward_env: Vec<String>,
    pub secrets: Vec<String>,
    pub ports: IndexMap<String, Port>,
    pub services: Services,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Random,
    Fixed(u16),
}

#[derive(Debug)]
pub struct Test {
    pub span: Span,
    /// As written, or else derived.
    pub name: String,
    pub body: Body,
    pub tags: Vec<String>,
    pub condition: Option<Condition>,
    pub workdir: Option<Template>,
    pub context: Context,
    pub timeout: Option<Duration>,
    pub continue_on_error: bool,
    pub setup: Option<Box<Hook>>,
    pub teardown: Option<Box<Hook>>,
    pub artifacts: Vec<Template>,
    pub matrix: Option<Box<Matrix>>,
    pub container: Option<Box<BodyContainer>>,
    pub max_parallel: Option<usize>,
    /// The siblings that it waits for, by position.
    pub needs: Vec<usize>,
    pub shard: Option<ShardRule>,
    pub split: Option<Box<Split>>,
}

/// With several `parts`, the test's body is a group of them.
#[derive(Debug)]
pub struct Split {
    pub span: Span,
    pub files: Vec<Template>,
    pub parts: usize,
}

#[derive(Debug)]
pub enum Body {
    Leaf(Leaf),
    Sequence(Vec<Arc<Test>>),
    Parallel(Vec<Arc<Test>>),
}

impl Body {
    pub fn children(&self) -> &[Arc<Test>] {
        match self {
            Self::Leaf(_) => &[],
            Self::Sequence(children) | Self::Parallel(children) => children,
        }
    }
}

#[derive(Debug)]
pub struct Leaf {
    pub code: Code,
    pub shell: Option<Template>,
    pub retry: Retry,
    pub inputs: Vec<Template>,
    /// An empty or missing JUnit report does not fail the leaf.
    pub allow_empty: bool,
}

/// Shell code: a `command`, or a `script`, which stops at its first error.
#[derive(Debug, Serialize)]
pub struct Code {
    pub text: Template,
    pub is_script: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Retry {
    pub count: u32,
    pub delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShardRule {
    Each,
    Together,
}

#[derive(Debug, Serialize)]
pub struct Hook {
    pub code: Code,
    pub env: Vars,
    pub workdir: Option<Template>,
    pub timeout: Option<Duration>,
}

#[derive(Debug)]
pub struct Matrix {
    pub variables: IndexMap<Arc<str>, Vec<Arc<str>>>,
    pub exclude: Vec<MatrixValues>,
    pub include: Vec<MatrixValues>,
}

/// What the containers of test bodies and of services have in common.
#[derive(Debug, Serialize)]
pub struct Container {
    pub image: Template,
    pub env: Vars,
    pub volumes: Vec<Template>,
    pub pull: Option<Pull>,
    pub network: Option<Template>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Pull {
    Always,
    Missing,
    Never,
}

#[derive(Debug, Serialize)]
pub struct BodyContainer {
    pub common: Container,
    pub workdir: Option<Template>,
    pub options: Vec<Template>,
}

#[derive(Debug, Serialize)]
pub struct ServiceContainer {
    pub common: Container,
    pub ports: Vec<Template>,
    pub entrypoint: Vec<Template>,
    pub command: Vec<Template>,
    pub context: Option<Template>,
    pub namespace: Option<Template>,
}

#[derive(Debug, Serialize)]
pub struct Service {
    pub program: Program,
    pub workdir: Option<Template>,
    pub env: Vars,
    /// The services of the same map that it waits for, by position.
    pub needs: Vec<usize>,
    pub shared: bool,
    pub once: bool,
    pub timeout: Option<Duration>,
    pub ready: Option<Ready>,
    pub stop: Stop,
}

#[derive(Debug, Serialize)]
pub enum Program {
    Process(Code),
    Container(Box<ServiceContainer>),
}

#[derive(Debug, Serialize)]
pub struct Ready {
    pub probes: Vec<Probe>,
    pub delay: Duration,
    pub interval: Option<Duration>,
    pub timeout: Duration,
}

#[derive(Debug, Serialize)]
pub enum Probe {
    Http { url: Template, method: Option<Template>, status: Option<u16> },
    Tcp { port: Template, host: Option<Template> },
    Log { pattern: Template, stream: LogStream },
    Exec { command: Template, on_host: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum LogStream {
    Stdout,
    Stderr,
    Any,
}

#[derive(Debug, Serialize)]
pub struct Stop {
    pub signal: String,
    pub timeout: Duration,
    pub command: Option<Template>,
}

impl Default for Stop {
    fn default() -> Self {
        Self { signal: "SIGTERM".to_owned(), timeout: Duration::from_secs(10), command: None }
    }
}
