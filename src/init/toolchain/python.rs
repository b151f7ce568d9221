//! Python: an environment with the project and its test dependencies, then pytest, tox or Django.

use anyhow::Result;
use serde_json::{Value, json};

use super::{NETWORK, Toolchain, name_project};
use crate::init::directory::{Directory, Source, entries, strings};
use crate::init::draft::{Draft, leaf};
use crate::init::names;
use crate::text::shell_word;

const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
/// Git ignores `.testfile`. The `*` is `bin`, or `Scripts` on Windows.
const ACTIVATE: &str = ". .testfile/venv/*/activate";
const PYTEST: &str = "python -m pytest --junitxml \"$TESTFILE_JUNIT\"";
/// Names of extras, groups and requirements files, the most fitting first.
const PURPOSES: [&str; 4] = ["test", "tests", "testing", "dev"];

struct Project<'a> {
    directory: &'a Directory<'a>,
    pyproject: Value,
    /// `setup.py` and `setup.cfg`.
    setup: String,
}

/// Where the project lists what its tests need.
enum Needs {
    Group(&'static str),
    Extra(&'static str),
    File(String),
}

pub fn import(source: &Source, draft: &mut Draft) -> Result<()> {
    let directory = &source.directory;
    source.text()?;
    let pyproject = match directory.has("pyproject.toml") {
        true => directory.source("pyproject.toml").toml()?,
        false => Value::Null,
    };
    let setup = directory.hint("setup.py") + "\n" + &directory.hint("setup.cfg");
    let project = Project { directory, pyproject, setup };
    let tools = &project.pyproject["tool"];
    let name = project.pyproject["project"]["name"].as_str().or(tools["poetry"]["name"].as_str());
    name_project(source, name, draft);
    if !project.has_tests() {
        draft.leave_out(&source.label(), "no Python tests were found beside it");
        return Ok(());
    }

    let is_django = directory.has("manage.py") && !project.mentions_pytest();
    let runner = if is_django { "python manage.py test" } else { PYTEST };
    let (install, command) = match project.manager() {
        Some((install, run)) => (install_step(directory, &install), format!("{run} {runner}")),
        None if project.needs().is_none() && project.has_tox() => {
            let mut test = leaf(directory, "test", &format!("{ACTIVATE} && tox -e py"));
            test["forwardEnv"] = download_variables();
            draft.prepare(project.pip_step(&["tox".to_owned()], &[]));
            add_test(test, draft);
            return Ok(());
        }
        None => (project.pip_install(is_django), format!("{ACTIVATE} && {runner}")),
    };
    draft.prepare(install);
    add_test(leaf(directory, "test", &command), draft);
    Ok(())
}

fn add_test(test: Value, draft: &mut Draft) {
    draft.check("python", test);
    draft.cover(&[
        "pytest",
        "py.test",
        "tox",
        "nox",
        "unittest",
        "manage.py test",
        "setup.py test",
    ]);
    draft.cover(&["nosetests", "coverage run", "uv sync", "poetry install"]);
}

fn install_step(directory: &Directory, code: &str) -> Value {
    let mut step = leaf(directory, "install", code);
    step["forwardEnv"] = download_variables();
    step
}

fn download_variables() -> Value {
    // No prefix patterns: `PIP_*`, `UV_*` and `POETRY_*` match publish tokens.
    #[rustfmt::skip]
    const SETTINGS: [&str; 16] = [
        "PIP_CACHE_DIR", "PIP_CERT", "PIP_CONFIG_FILE", "PIP_EXTRA_INDEX_URL", "PIP_INDEX_URL", "PIP_TRUSTED_HOST",
        "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_INDEX", "UV_INDEX_URL", "UV_NATIVE_TLS", "UV_LINK_MODE",
        "PIP_FIND_LINKS", "PIP_NO_INDEX", "POETRY_CACHE_DIR", "*_CA_BUNDLE",
    ];
    SETTINGS.into_iter().chain(NETWORK).collect()
}

impl Project<'_> {
    fn has_tests(&self) -> bool {
        let is_test = |name: &String| {
            name.ends_with(".py") && names::has_word(name, &["conftest", "test", "tests"])
        };
        // Beside another toolchain, `tests/` may be that one's.
        let is_alone =
            super::manifests(self.directory).all(|(found, _)| found == Toolchain::Python);
        let mut directories = vec![self.directory.clone()];
        let mut seen = 0;
        while let Some(directory) = directories.get(seen).filter(|_| seen < 2000).cloned() {
            if directory.entries().iter().any(is_test) {
                return true;
            }
            directories
                .extend(directory.subprojects().into_iter().filter(|sub| sub.path("").is_dir()));
            seen += 1;
        }
        self.has_tox() || is_alone && (self.mentions_pytest() || self.directory.has("tests"))
    }

    fn mentions_pytest(&self) -> bool {
        let files = self.directory.entries();
        let mut lists = files.iter().filter(|name| name.contains("requirements"));
        self.directory.first(&["pytest.ini", "conftest.py"]).is_some()
            || self.pyproject.to_string().contains("pytest")
            || self.setup.contains("pytest")
            || lists.any(|name| self.directory.hint(name).contains("pytest"))
    }

    fn has_tox(&self) -> bool {
        self.directory.hint("tox.ini").contains("[testenv]")
            || self.directory.has("tox.toml")
            || self.pyproject["tool"]["tox"].is_object()
    }

    /// The commands that install and that run, if a lock file's tool is on this machine.
    fn manager(&self) -> Option<(String, &'static str)> {
        let uses =
            |tool: &str| self.directory.has(&format!("{tool}.lock")) && which::which(tool).is_ok();
        let lacks_pytest = !self.mentions_pytest() && !self.directory.has("manage.py");
        let needs = self.needs();
        if uses("uv") {
            let flag = match needs {
                Some(Needs::Group(name)) if name != "dev" => format!(" --group {name}"),
                Some(Needs::Extra(name)) => format!(" --extra {name}"),
                _ => String::new(),
            };
            let run = if lacks_pytest { "uv run --with pytest" } else { "uv run" };
            // Without `--inexact`, it would remove whatever else the user's `.venv` holds.
            Some((format!("uv sync --locked --inexact{flag}"), run))
        } else {
            (uses("poetry") && !lacks_pytest)
                .then(|| ("poetry install --all-extras".to_owned(), "poetry run"))
        }
    }

    fn needs(&self) -> Option<Needs> {
        PURPOSES.into_iter().find_map(|purpose| {
            if self.pyproject["dependency-groups"][purpose].is_array() {
                Some(Needs::Group(purpose))
            } else if self.has_extra(purpose) {
                Some(Needs::Extra(purpose))
            } else {
                #[rustfmt::skip]
                let shapes = [
                    "requirements-_.txt", "requirements__.txt", "_-requirements.txt",
                    "__requirements.txt", "requirements/_.txt", "_/requirements.txt",
                ];
                let file = |shape: &str| match shape.starts_with('_') {
                    true => shape.replacen('_', purpose, 1),
                    false => shape.replace("_.", &format!("{purpose}.")),
                };
                shapes.into_iter().map(file).find(|name| self.directory.has(name)).map(Needs::File)
            }
        })
    }

    fn has_extra(&self, name: &str) -> bool {
        let extras = self.setup.split_once("extras_require").map_or("", |(_, rest)| rest);
        let extras = extras.split("\n[").next().unwrap_or_default().replace(' ', "");
        let spellings = [format!("\"{name}\":"), format!("'{name}':"), format!("\n{name}=")];
        self.pyproject["project"]["optional-dependencies"][name].is_array()
            || spellings.iter().any(|spelling| extras.contains(spelling))
    }

    /// An application may list its dependencies in `[project]` without being installable.
    fn is_package(&self) -> bool {
        let tools = &self.pyproject["tool"];
        self.directory.has("setup.py")
            || self.pyproject["build-system"].is_object()
                && tools["poetry"]["package-mode"] != false
            || self.pyproject["project"].is_object() && self.directory.has("src")
    }

    fn pip_install(&self, is_django: bool) -> Value {
        let project = &self.pyproject["project"];
        let needs = self.needs();
        let mut words = Vec::new();
        if self.is_package() {
            let extra = if let Some(Needs::Extra(name)) = needs {
                format!("[{name}]")
            } else {
                String::new()
            };
            words.extend(["-e".to_owned(), format!(".{extra}")]);
        } else {
            words.extend(strings(&project["dependencies"]).into_iter().map(str::to_owned));
            if let Some(Needs::Extra(name)) = needs {
                let listed = strings(&project["optional-dependencies"][name]);
                words.extend(listed.into_iter().map(str::to_owned));
            }
        }
        let mut lists = Vec::from_iter(self.directory.first(&["requirements.txt"]));
        match &needs {
            Some(Needs::File(name)) => lists.push(name),
            Some(Needs::Group(name)) => words.extend(["--group".to_owned(), (*name).to_owned()]),
            Some(Needs::Extra(_)) => {}
            None => words.extend(self.poetry_plugins()),
        }
        words.extend(lists.iter().flat_map(|&list| ["-r".to_owned(), list.to_owned()]));
        words.extend((!is_django).then(|| "pytest".to_owned()));
        self.pip_step(&words, &lists)
    }

    /// pip cannot read Poetry's own groups, and pytest's settings often rely on a plugin in them.
    fn poetry_plugins(&self) -> impl Iterator<Item = String> {
        let poetry = &self.pyproject["tool"]["poetry"];
        let groups = entries(&poetry["group"]).map(|(_, group)| &group["dependencies"]);
        let names = groups.chain([&poetry["dev-dependencies"]]).flat_map(strings);
        names.filter(|name| name.starts_with("pytest-")).map(str::to_owned)
    }

    /// It is cached until a manifest changes or the environment goes.
    fn pip_step(&self, words: &[String], lists: &[&str]) -> Value {
        let mut script = format!("{PYTHON} -m venv --clear .testfile/venv\n{ACTIVATE}\n");
        if words.iter().any(|word| word == "--group") {
            script += "python -m pip install 'pip>=25.1'\n";
        }
        let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
        script += &format!("python -m pip install {}\n", words.join(" "));
        let mut step = install_step(self.directory, &script);
        let manifests = ["pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "tox.toml"];
        let mut inputs: Vec<_> =
            manifests.into_iter().filter(|name| self.directory.has(name)).collect();
        if !lists.is_empty() {
            // One list may include another.
            inputs.push("*requirements*");
            inputs.extend(lists.iter().filter(|list| list.ends_with("/requirements.txt")));
        }
        if !inputs.is_empty() && !self.compiles() {
            step["inputs"] = json!(inputs);
            step["artifacts"] = json!([".testfile/venv/pyvenv.cfg"]);
        }
        step
    }

    /// Such an install depends on the sources too.
    fn compiles(&self) -> bool {
        let build = self.pyproject["build-system"].to_string() + &self.setup;
        #[rustfmt::skip]
        let signs = ["cffi", "cython", "cythonize", "extension", "maturin", "meson", "mypyc", "rust", "scikit"];
        names::has_word(&build, &signs)
            || self.pyproject["tool"]["setuptools"]["ext-modules"].is_array()
    }
}
