//! `package.json`: its scripts, or those of its workspaces.

use anyhow::Result;
use serde_json::{Value, json};

use super::{NETWORK, name_project};
use crate::fs::glob::{Globs, Purpose};
use crate::init::directory::{Directory, Source, entries, strings};
use crate::init::draft::{Draft, leaf};
use crate::init::names;
use crate::text::shell_word;

struct Manager {
    program: &'static str,
    install: &'static str,
    lock: Option<&'static str>,
    /// A small file that an install leaves behind.
    trace: Option<&'static str>,
    build_workspaces: &'static str,
}

struct Package<'a> {
    directory: Directory<'a>,
    manifest: Value,
}

pub fn import(source: &Source, draft: &mut Draft) -> Result<()> {
    let root = Package { directory: source.directory.clone(), manifest: source.json()? };
    name_project(source, root.manifest["name"].as_str(), draft);
    let manager = Manager::of(&root);
    let members = root.members(draft);
    let known = draft.checks.len();
    root.add_checks(&manager, &[], draft);
    // A script at the root stands for those of the same name below it.
    let of_root: Vec<_> = root.scripts().map(|(name, _)| name).collect();
    members.iter().for_each(|member| member.add_checks(&manager, &of_root, draft));

    let build = match root.script("build") {
        Some(_) => Some(format!("{} run build", manager.program)),
        None => (members.iter().any(|member| member.script("build").is_some()))
            .then(|| manager.build_workspaces.to_owned()),
    };
    if draft.checks.len() == known && build.is_none() {
        return Ok(());
    }
    let kinds = ["dependencies", "devDependencies", "optionalDependencies"];
    if !members.is_empty() || kinds.iter().any(|kind| entries(&root.manifest[kind]).count() > 0) {
        draft.prepare(manager.install_step(&root, &members));
    }
    if let Some(command) = build {
        draft.prepare(leaf(&root.directory, "build", &command));
        manager.cover("build", draft);
    }
    draft.cover(&["npm ci", "npm install", "npm i", "yarn install", "pnpm install", "bun install"]);
    Ok(())
}

impl<'a> Package<'a> {
    /// Without the `test` that `npm init` writes.
    fn scripts(&self) -> impl Iterator<Item = (&str, &str)> {
        entries(&self.manifest["scripts"])
            .filter_map(|(name, code)| Some((name.as_str(), code.as_str()?)))
            .filter(|(_, code)| !code.trim().is_empty() && !code.contains("no test specified"))
    }

    fn script(&self, wanted: &str) -> Option<&str> {
        self.scripts().find(|(name, _)| *name == wanted).map(|(_, code)| code)
    }

    fn members(&self, draft: &mut Draft) -> Vec<Package<'a>> {
        let of_pnpm = draft.read_extra(&self.directory.source("pnpm-workspace.yaml"), Source::yaml);
        let workspaces = &self.manifest["workspaces"];
        let patterns = [&of_pnpm["packages"], &workspaces["packages"], workspaces];
        let patterns = patterns.into_iter().find(|list| list.is_array()).map(strings);
        let mut patterns: Vec<_> = (patterns.unwrap_or_default().iter())
            .map(|pattern| format!("{}/package.json", pattern.trim_end_matches('/')))
            .collect();
        patterns.extend(["!**/node_modules/**".to_owned(), "!package.json".to_owned()]);
        let found = Globs::new(&self.directory.path(""), &patterns, Purpose::Entries)
            .and_then(|globs| globs.find(|_| ()).map_err(|error| error.to_string()))
            .inspect_err(|cause| draft.leave_out("the workspaces", cause));
        let read = |name: &str| {
            let directory = self.directory.below(name.strip_suffix("/package.json")?);
            let source = directory.source("package.json");
            let skip = |cause: &_| draft.skip(&source, cause);
            Some(Package { manifest: source.json().inspect_err(skip).ok()?, directory })
        };
        found.unwrap_or_default().iter().map(|found| found.name.as_str()).filter_map(read).collect()
    }

    fn add_checks(&self, manager: &Manager, of_root: &[&str], draft: &mut Draft) {
        let is_check =
            |name: &str| ["lint", "typecheck", "test"].contains(&name) || name.starts_with("test:");
        let mut scripts: Vec<_> = self.scripts().filter(|(name, _)| is_check(name)).collect();
        scripts.sort_by_key(|(name, _)| (name.starts_with("test"), name.contains(':')));
        for (script, code) in scripts {
            if of_root.iter().any(|known| script.split(':').next() == Some(known)) {
                continue;
            }
            let mut command = match (script, manager.program) {
                // `bun test` is Bun's own runner.
                ("test", program) if program != "bun" => format!("{program} test"),
                (_, program) => format!("{program} run {}", shell_word(script)),
            };
            manager.cover(script, draft);
            if let Some(why) = self.reason_against(script, code) {
                draft.leave_out(&format!("`{command}`"), why);
                continue;
            }
            if let Some(flags) = junit_flags(code) {
                command += if manager.program == "npm" { " -- " } else { " " };
                command += flags;
            }
            let name = script.strip_prefix("test:").filter(|name| !name.is_empty());
            draft.check(manager.program, leaf(&self.directory, name.unwrap_or(script), &command));
        }
    }

    fn reason_against(&self, script: &str, code: &str) -> Option<&'static str> {
        if names::watches(code) || names::is_no_check(script) {
            Some("it seems to keep running, or to change something")
        } else if script == "test" {
            None
        } else if self.is_run_by_test(script) {
            Some("the script `test` runs it")
        } else if names::rewrites(code) {
            Some("it seems to rewrite the sources")
        } else {
            (names::is_repeat(script) && self.script("test").is_some())
                .then_some("it seems to run the same tests again")
        }
    }

    fn is_run_by_test(&self, script: &str) -> bool {
        let callers =
            ["pretest", "test", "posttest"].into_iter().filter_map(|name| self.script(name));
        let is_script = |word: &str| match word.trim_start_matches("npm:").split_once('*') {
            Some((start, _)) => start.ends_with(':') && script.starts_with(start),
            None => word.trim_start_matches("npm:") == script,
        };
        callers.flat_map(|code| code.split([' ', '&', ';', '"', '\''])).any(is_script)
    }

    /// Such an install depends on the sources too.
    fn builds_on_install(&self) -> bool {
        let hooks = ["preinstall", "install", "postinstall", "prepare"];
        self.directory.has("binding.gyp")
            || hooks
                .iter()
                .filter_map(|hook| self.script(hook))
                .any(|code| !code.starts_with("husky"))
    }
}

/// Flags reach only the last command of a script, and Node takes none after a file's name.
fn junit_flags(code: &str) -> Option<&'static str> {
    if code.contains("reporter") || code.contains(['|', '>', ')', '#']) {
        return None;
    }
    match code.rsplit(['&', ';']).next()?.split_whitespace().collect::<Vec<_>>().as_slice() {
        ["vitest", ..] => {
            Some("--reporter=default --reporter=junit --outputFile.junit=\"$TESTFILE_JUNIT\"")
        }
        ["node", flags @ ..]
            if flags.contains(&"--test") && flags.iter().all(|flag| flag.starts_with("--")) =>
        {
            Some(
                "--test-reporter=spec --test-reporter-destination=stdout \
                 --test-reporter=junit --test-reporter-destination=\"$TESTFILE_JUNIT\"",
            )
        }
        _ => None,
    }
}

impl Manager {
    fn of(Package { directory, manifest }: &Package) -> Self {
        let declared = manifest["packageManager"].as_str().unwrap_or_default();
        #[rustfmt::skip]
        let locks = [
            ("pnpm", "pnpm-lock.yaml"), ("npm", "package-lock.json"), ("npm", "npm-shrinkwrap.json"),
            ("yarn", "yarn.lock"), ("bun", "bun.lock"), ("bun", "bun.lockb"),
        ];
        let named = locks.iter().find(|(program, _)| declared.split('@').next() == Some(program));
        let locked = locks.iter().find(|(program, lock)| {
            directory.has(lock) && named.is_none_or(|(named, _)| named == program)
        });
        let program = locked.or(named).map_or("npm", |(program, _)| program);
        let lock = locked.map(|(_, lock)| *lock);
        let is_berry =
            directory.has(".yarnrc.yml") || directory.hint("yarn.lock").contains("__metadata:");
        let (frozen, free, trace, build_workspaces) = match program {
            "pnpm" => (
                "pnpm install --frozen-lockfile",
                "pnpm install",
                Some("node_modules/.modules.yaml"),
                "pnpm --recursive run build",
            ),
            "yarn" if is_berry => (
                "yarn install --immutable",
                "yarn install",
                None,
                "yarn workspaces foreach --all --topological run build",
            ),
            "yarn" => (
                "yarn install --frozen-lockfile",
                "yarn install",
                Some("node_modules/.yarn-integrity"),
                "yarn workspaces run build",
            ),
            "bun" => {
                ("bun install --frozen-lockfile", "bun install", None, "bun run --filter '*' build")
            }
            _ => (
                "npm ci",
                "npm install --no-package-lock",
                Some("node_modules/.package-lock.json"),
                "npm run build --workspaces --if-present",
            ),
        };
        let install = if lock.is_some() { frozen } else { free };
        Self { program, install, lock, trace, build_workspaces }
    }

    /// It is cached until a manifest changes or `node_modules` goes.
    fn install_step(&self, root: &Package, members: &[Package]) -> Value {
        let mut step = leaf(&root.directory, "install", self.install);
        // No prefix patterns: `npm_config_*`, `YARN_*` and `COREPACK_*` match registry tokens.
        let settings: &[&str] = match self.program {
            "yarn" => &["YARN_CACHE_FOLDER", "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY"],
            _ => &["npm_config_cache", "NPM_CONFIG_CACHE", "NPM_CONFIG_USERCONFIG"],
        };
        let registries = ["npm_config_registry", "NPM_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY"];
        step["forwardEnv"] =
            registries.into_iter().chain(settings.iter().copied()).chain(NETWORK).collect();
        let is_cacheable = !members.iter().chain([root]).any(Package::builds_on_install)
            && (members.is_empty() || self.lock.is_some());
        if let Some(trace) = self.trace.filter(|_| is_cacheable) {
            step["inputs"] = ["package.json"].into_iter().chain(self.lock).collect();
            step["artifacts"] = json!([trace]);
        }
        step
    }

    fn cover(&self, script: &str, draft: &mut Draft) {
        for run in ["", " run", " run-script"] {
            draft.covered.insert(format!("{}{run} {script}", self.program));
        }
    }
}
