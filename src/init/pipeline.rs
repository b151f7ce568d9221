//! `init --ci`: the pipelines of `workflows/` and `tekton/`, with the project's toolchain put in.

use std::path::Path;

use indexmap::IndexSet;

use super::directory::Directory;
use super::is_taken;
use super::toolchain::Toolchain;

const GITHUB: &str = include_str!("../../workflows/single.yml");
const GITLAB: &str = include_str!("../../workflows/testfile.gitlab-ci.yml");
const TEKTON_PIPELINE: &str = include_str!("../../tekton/testfile-pipeline.yaml");
const TEKTON_TASK: &str = include_str!("../../tekton/testfile-task.yaml");
const TEKTON_RBAC: &str = include_str!("../../tekton/testfile-rbac.yaml");
/// What those files have in place of the project's toolchain.
const SETUP_MARK: &str = "      # Set up your toolchain here.\n";
const DEFAULT_IMAGE: &str = "node:22";

#[derive(Clone, Copy, Debug)]
pub enum System {
    Github,
    Gitlab,
    Tekton,
}

impl crate::text::Choice for System {
    const ALL: &'static [Self] = &[Self::Github, Self::Gitlab, Self::Tekton];

    fn name(self) -> &'static str {
        match self {
            Self::Github => "github",
            Self::Gitlab => "gitlab",
            Self::Tekton => "tekton",
        }
    }
}

#[derive(Default)]
pub struct Pipeline {
    /// Paths from the project's folder, and contents.
    pub files: Vec<(&'static str, String)>,
    /// What is left for the user to do.
    pub advice: Option<&'static str>,
}

pub fn of(system: System, root: &Path, toolchains: &IndexSet<Toolchain>) -> Pipeline {
    let image = toolchains.first().map_or(DEFAULT_IMAGE, |toolchain| toolchain.image());
    let fill = |template: &str| template.replace("\r\n", "\n").replace(DEFAULT_IMAGE, image);
    match system {
        System::Github => {
            let workflow = github(&Directory::top(root), toolchains);
            Pipeline { files: vec![(".github/workflows/testfile.yml", workflow)], advice: None }
        }
        System::Gitlab => {
            let mut files = vec![("testfile.gitlab-ci.yml", fill(GITLAB))];
            if is_taken(&root.join(".gitlab-ci.yml")) {
                let advice =
                    "Add `- local: testfile.gitlab-ci.yml` to `include` in .gitlab-ci.yml.";
                return Pipeline { files, advice: Some(advice) };
            }
            files.push((".gitlab-ci.yml", "include:\n  - local: testfile.gitlab-ci.yml\n".into()));
            Pipeline { files, advice: None }
        }
        System::Tekton => Pipeline {
            files: vec![
                ("tekton/testfile-pipeline.yaml", fill(TEKTON_PIPELINE)),
                ("tekton/testfile-task.yaml", fill(TEKTON_TASK)),
                ("tekton/testfile-rbac.yaml", fill(TEKTON_RBAC)),
            ],
            advice: Some(
                "Install them with `kubectl apply -f tekton/`; they need the Task `git-clone`.",
            ),
        },
    }
}

fn github(top: &Directory, toolchains: &IndexSet<Toolchain>) -> String {
    let steps: IndexSet<_> = toolchains.iter().map(|toolchain| setup(top, *toolchain)).collect();
    let steps: String =
        steps.iter().flat_map(|step| step.lines()).map(|line| format!("      {line}\n")).collect();
    let workflow = GITHUB
        .replace("\r\n", "\n")
        .replace(" Copy it to .github/workflows/.", "")
        .replace("branches: [main]", "branches: [main, master]");
    if toolchains.is_empty() { workflow } else { workflow.replace(SETUP_MARK, &steps) }
}

/// Takes the version from the project where the action can.
fn setup(top: &Directory, toolchain: Toolchain) -> String {
    let action = |action: &str, tool: &str, files: &[&str], default: &str| {
        let version = match top.first(files) {
            Some(file) => format!("{tool}-version-file: {file}"),
            None => format!("{tool}-version: \"{default}\""),
        };
        format!("- uses: actions/setup-{tool}@{action}\n  with:\n    {version}\n")
    };
    let manager = |choices: &[(&str, &'static str)]| {
        choices.iter().find(|(lock, _)| top.has(lock)).map_or("", |(_, step)| step)
    };
    match toolchain {
        Toolchain::Node => {
            action("v4", "node", &[".nvmrc", ".node-version"], "lts/*")
                + manager(&[
                    ("pnpm-lock.yaml", "- run: corepack enable"),
                    ("yarn.lock", "- run: corepack enable"),
                    ("bun.lock", "- uses: oven-sh/setup-bun@v2"),
                    ("bun.lockb", "- uses: oven-sh/setup-bun@v2"),
                ])
        }
        Toolchain::Python => {
            action("v5", "python", &[".python-version"], "3.x")
                + manager(&[
                    ("uv.lock", "- run: pipx install uv"),
                    ("poetry.lock", "- run: pipx install poetry"),
                ])
        }
        Toolchain::Go => action("v5", "go", &["go.work", "go.mod"], "stable"),
        Toolchain::Maven | Toolchain::Gradle => {
            action("v4", "java", &[".java-version"], "21") + "    distribution: temurin"
        }
        // GitHub's machines have rustup, which follows `rust-toolchain.toml`.
        Toolchain::Cargo => String::new(),
    }
}
