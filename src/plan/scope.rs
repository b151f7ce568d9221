//! What a test runs with: environment, ports, matrix values and working directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::suite::{Node, Suite, TestId};
use crate::document::env_file;
use crate::document::model::{Context, MatrixValues, Program, Test, Vars};
use crate::document::template::{Template, Values};
use crate::env::{Env, is_essential};
use crate::secrets::registry::SecretRegistry;
use crate::text;

pub const JUNIT_VARIABLE: &str = "TESTFILE_JUNIT";
pub const FILES_VARIABLE: &str = "TESTFILE_FILES";

pub type Ports = IndexMap<String, String>;

/// What a run is given from outside the Testfile.
#[derive(Clone, Default)]
pub struct Host {
    pub env: Env,
    /// From `--forward-env`.
    pub forward: Vec<String>,
    /// From `--subject`, as tests are told it.
    pub subject: Option<String>,
    /// The runner's own tokens, masked in case a test is given one.
    pub credentials: Vec<String>,
    /// The last path segment and the value of each override, which may set a credential.
    pub overrides: Vec<(String, String)>,
    /// Holds each leaf's `TESTFILE_JUNIT`.
    pub junit_directory: PathBuf,
}

impl Host {
    pub fn junit_path(&self, leaf: &Node) -> PathBuf {
        self.junit_directory.join(format!("report-{}.xml", leaf.end))
    }
}

#[derive(Clone, Default)]
pub struct Scope {
    pub env: Env,
    pub ports: Ports,
    pub matrix: Arc<MatrixValues>,
    pub workdir: PathBuf,
    /// The env files of this level.
    pub env_files: Vec<PathBuf>,
    /// `${{ split.files }}`, which only a body has.
    pub split_files: Option<String>,
    /// The entries of the env files that `enter` has read already.
    preloaded_entries: Vec<(String, String)>,
    /// Before the run, when a named pipe must not be read yet.
    is_preview: bool,
}

impl Values for Scope {
    fn value(&self, scope: &str, key: &str) -> Option<&str> {
        match scope {
            "env" => self.env.get(key),
            "ports" => self.ports.get(key).map(String::as_str),
            "split" => self.split_files.as_deref().filter(|_| key == "files"),
            _ => self.matrix.get(key).map(|value| &**value),
        }
    }

    fn keys(&self, scope: &str) -> Vec<&str> {
        match scope {
            "env" => self.env.iter().map(|(name, _)| name).collect(),
            "ports" => self.ports.keys().map(String::as_str).collect(),
            "split" => self.split_files.iter().map(|_| "files").collect(),
            _ => self.matrix.keys().map(|name| &**name).collect(),
        }
    }
}

impl Scope {
    /// Everything from the host and the runner, before the document has its say.
    pub fn outermost(
        suite: &Suite,
        host: &Host,
        ports: Ports,
        secrets: &mut SecretRegistry,
    ) -> Self {
        let mut env = Env::default();
        for (name, value) in host.env.iter().filter(|(name, _)| is_essential(name)) {
            env.set(name, value);
        }
        for name in ["CI", "FORCE_COLOR", "CLICOLOR_FORCE"] {
            env.set(name, "1");
        }
        env.forward(&host.env, &suite.document.context.forward_env);
        env.forward(&host.env, &host.forward);
        for (name, value) in host.env.below("TESTFILE_ENV_") {
            env.set(name, value);
        }
        for (name, value) in host.env.below("TESTFILE_SECRET_") {
            env.set(name, value);
            secrets.add_received(name, value);
        }
        secrets.add_variables(env.iter());
        host.credentials.iter().for_each(|value| secrets.add_secret(value));
        secrets.add_variables(host.overrides.iter().map(|(name, value)| (&**name, &**value)));
        host.subject.iter().for_each(|subject| env.set("TESTFILE_SUBJECT", subject));
        env.set("TESTFILE_OS", node_spelling(std::env::consts::OS));
        env.set("TESTFILE_ARCH", node_spelling(std::env::consts::ARCH));
        Self { env, ports, workdir: suite.project_directory().to_owned(), ..Self::default() }
    }

    pub(super) fn for_preview(self) -> Self {
        Self { is_preview: true, ..self }
    }

    /// Adds the document's env files, secrets and `env`, and gives the last as resolved.
    pub fn apply_document(
        &mut self,
        context: &Context,
        host: &Host,
        secrets: &mut SecretRegistry,
    ) -> Result<IndexMap<String, String>, String> {
        for (name, value) in self.read_env_files(&context.env_files, secrets)? {
            self.env.set(&name, value);
        }
        self.admit_secrets(context, host, secrets);
        let own = self.resolve_vars(&context.env)?;
        self.assign(&own, context, secrets);
        self.register_credentials(list_service_envs(context), secrets);
        Ok(own)
    }

    /// A test's scope as its `if` sees it: without `workdir` and `envFile`.
    pub fn enter(
        &self,
        node: &Node,
        own_ports: Ports,
        host: &Host,
        secrets: &mut SecretRegistry,
    ) -> Result<Self, String> {
        let context = &node.written.context;
        let mut scope = Self { matrix: node.matrix.clone(), env_files: Vec::new(), ..self.clone() };
        scope.ports.extend(own_ports);
        let junit = node.kind.is_leaf().then(|| text::to_slash_path(&host.junit_path(node)));
        // Before, for the templates in `env`, and after, since the host may have one of its own.
        junit.iter().for_each(|path| scope.env.set(JUNIT_VARIABLE, path));
        let own = scope.resolve_test_env(&node.written, host, secrets)?;
        scope.env.forward(&host.env, &context.forward_env);
        if !context.forward_env.is_empty() {
            secrets.add_variables(scope.env.iter());
        }
        junit.into_iter().for_each(|path| scope.env.set(JUNIT_VARIABLE, path));
        scope.admit_secrets(context, host, secrets);
        scope.assign(&own, context, secrets);
        scope.set_matrix_variables();
        Ok(scope)
    }

    /// The `env` of an included file sees that file's `forwardEnv`, `envFile` and `secrets`, as it
    /// does when the file runs alone.
    fn resolve_test_env(
        &mut self,
        test: &Test,
        host: &Host,
        secrets: &mut SecretRegistry,
    ) -> Result<IndexMap<String, String>, String> {
        let context = &test.context;
        let Some(count) = context.included_env_file_count.filter(|_| !context.env.is_empty())
        else {
            return self.resolve_vars(&context.env);
        };
        let mut document = self.clone();
        document.env.forward(&host.env, &context.forward_env);
        document.change_directory(test.workdir.as_ref())?;
        let entries = document.read_included_env_files(&context.env_files[..count], secrets);
        entries.iter().flatten().for_each(|(name, value)| document.env.set(name, value));
        document.admit_secrets(context, host, secrets);
        let own = document.resolve_vars(&context.env);
        match entries {
            Ok(entries) => (self.env_files, self.preloaded_entries) = (document.env_files, entries),
            Err(cause) if own.is_err() => return Err(cause),
            // `load_env_files` reports it, unless the test's `if` is false.
            Err(_) => {}
        }
        own
    }

    pub fn change_directory(&mut self, workdir: Option<&Template>) -> Result<(), String> {
        if let Some(workdir) = workdir {
            self.workdir = self.path(workdir)?;
        }
        Ok(())
    }

    /// Loads a test's env files, which rank below its `env`.
    pub fn load_env_files(
        &mut self,
        context: &Context,
        secrets: &mut SecretRegistry,
    ) -> Result<(), String> {
        if context.env_files.is_empty() {
            return Ok(());
        }
        let (included, own) =
            context.env_files.split_at(context.included_env_file_count.unwrap_or(0));
        // A named pipe can be read only once.
        let unread = included.get(self.env_files.len()..).unwrap_or_default();
        let mut entries = std::mem::take(&mut self.preloaded_entries);
        entries.extend(self.read_included_env_files(unread, secrets)?);
        entries.extend(self.read_env_files(own, secrets)?);
        for (name, value) in entries {
            if !context.env.contains_key(&name) {
                self.env.set(&name, value);
            }
        }
        self.set_matrix_variables();
        Ok(())
    }

    /// Registers the credentials in the `env` of the hooks, services and container of test `id`.
    pub fn register_process_credentials(
        &self,
        suite: &Suite,
        id: TestId,
        secrets: &mut SecretRegistry,
    ) {
        let container = suite.container_of(id).map(|container| vec![&container.common.env]);
        self.register_credentials(list_process_envs(&suite[id].written).chain(container), secrets);
    }

    /// Each item lists the `env` maps of one process; a map sees the ones before it.
    fn register_credentials<'a>(
        &self,
        processes: impl Iterator<Item = Vec<&'a Vars>>,
        secrets: &mut SecretRegistry,
    ) {
        for layers in processes.filter(|layers| layers.iter().any(|env| !env.is_empty())) {
            let mut scope = self.clone();
            for env in layers {
                // A template error is reported when the process starts.
                let Ok(own) = scope.resolve_vars(env) else { break };
                secrets.add_variables(own.iter().map(|(name, value)| (&**name, &**value)));
                own.into_iter().for_each(|(name, value)| scope.env.set(&name, value));
            }
        }
    }

    /// The scope of a hook or service.
    pub fn extended(&self, env: &Vars, workdir: Option<&Template>) -> Result<Self, String> {
        let mut scope = self.clone();
        for (name, value) in self.resolve_vars(env)? {
            scope.env.set(&name, value);
        }
        scope.change_directory(workdir)?;
        Ok(scope)
    }

    pub fn resolve_vars(&self, vars: &Vars) -> Result<IndexMap<String, String>, String> {
        let resolve = |(name, value): (&String, &Template)| {
            Ok((name.clone(), value.resolve(self).map_err(|cause| format!("env {name}: {cause}"))?))
        };
        vars.iter().map(resolve).collect()
    }

    pub fn resolve_all(&self, templates: &[Template]) -> Result<Vec<String>, String> {
        templates.iter().map(|template| template.resolve(self)).collect()
    }

    fn path(&self, template: &Template) -> Result<PathBuf, String> {
        Ok(path_clean::clean(self.workdir.join(Path::new(&template.resolve(self)?))))
    }

    fn read_included_env_files(
        &mut self,
        files: &[Template],
        secrets: &mut SecretRegistry,
    ) -> Result<Vec<(String, String)>, String> {
        self.read_env_files(files, secrets).map_err(|cause| {
            format!(
                "{cause}; the top-level `envFile` of an included Testfile applies to its tests: provide the file or remove the key"
            )
        })
    }

    fn read_env_files(
        &mut self,
        files: &[Template],
        secrets: &mut SecretRegistry,
    ) -> Result<Vec<(String, String)>, String> {
        let mut entries = Vec::new();
        for file in files {
            let path = self.path(file)?;
            if self.is_preview && !path.is_file() {
                return Err(format!("{} is not a file yet", path.display()));
            }
            let first_index = entries.len();
            for (name, value) in env_file::read(&path)? {
                let value = value
                    .resolve(self)
                    .map_err(|cause| format!("{}: {name}: {cause}", path.display()))?;
                entries.push((name, value));
            }
            secrets.add_env_file(&entries[first_index..]);
            self.env_files.push(path);
        }
        Ok(entries)
    }

    fn admit_secrets(&mut self, context: &Context, host: &Host, secrets: &mut SecretRegistry) {
        for name in &context.secrets {
            if let Some(value) =
                self.env.non_empty(name).or(host.env.non_empty(name)).map(str::to_owned)
            {
                secrets.add_received(name, &value);
                self.env.set(name, value);
            }
        }
    }

    fn assign(
        &mut self,
        own: &IndexMap<String, String>,
        context: &Context,
        secrets: &mut SecretRegistry,
    ) {
        secrets.add_variables(own.iter().map(|(name, value)| (&**name, &**value)));
        for (name, value) in own {
            if context.secrets.contains(name) {
                secrets.add_secret(value);
            }
            self.env.set(name, value);
        }
    }

    fn set_matrix_variables(&mut self) {
        for (name, value) in self.matrix.iter() {
            self.env.set(&format!("TESTFILE_MATRIX_{}", name.to_uppercase()), &**value);
        }
    }
}

/// The `env` maps of each hook and service of `test`.
pub(super) fn list_process_envs(test: &Test) -> impl Iterator<Item = Vec<&Vars>> {
    let hooks = test.setup.iter().chain(&test.teardown).map(|hook| vec![&hook.env]);
    hooks.chain(list_service_envs(&test.context))
}

fn list_service_envs(context: &Context) -> impl Iterator<Item = Vec<&Vars>> {
    context.services.values().map(|service| match &service.program {
        Program::Process(_) => vec![&service.env],
        Program::Container(container) => vec![&service.env, &container.common.env],
    })
}

/// The format names platforms as Node.js does.
fn node_spelling(rust_name: &str) -> &str {
    match rust_name {
        "macos" => "darwin",
        "windows" => "win32",
        "x86_64" => "x64",
        "aarch64" => "arm64",
        "x86" => "ia32",
        "powerpc64" => "ppc64",
        "loongarch64" => "loong64",
        same => same,
    }
}
