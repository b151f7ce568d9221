//! Cargo, Go, Maven and Gradle: tools that fetch, build and test in one command.

use anyhow::{Result, ensure};
use serde_json::json;

use super::name_project;
use crate::init::directory::Source;
use crate::init::draft::{Draft, leaf};
use crate::init::{names, workflow};

pub fn cargo(source: &Source, draft: &mut Draft) -> Result<()> {
    let (manifest, directory) = (source.toml()?, &source.directory);
    let is_workspace = manifest["workspace"].is_object();
    ensure!(is_workspace || manifest["package"].is_object(), "it has no [package] or [workspace]");
    name_project(source, manifest["package"]["name"].as_str(), draft);
    let scope = if is_workspace { " --workspace" } else { "" };
    // A linter that the project has never run would only make the first run red.
    let workflows = workflow::all_text(&directory.project());
    if directory.first(&["rustfmt.toml", ".rustfmt.toml"]).is_some()
        && !names::mentions(&workflows, "nightly fmt")
        || workflows.contains("cargo fmt")
    {
        draft.check("cargo", leaf(directory, "fmt", "cargo fmt --all --check"));
        draft.cover(&["cargo fmt"]);
    }
    if let Some(line) = workflows.lines().find(|line| line.contains("cargo clippy")) {
        let strictness =
            if line.replace("-D ", "-D").contains("-Dwarnings") { " -- -D warnings" } else { "" };
        let targets = if line.contains("--all-targets") { " --all-targets" } else { "" };
        let command = format!("cargo clippy{scope}{targets}{strictness}");
        draft.check("cargo", leaf(directory, "clippy", &command));
        draft.cover(&["cargo clippy"]);
    }
    draft.check("cargo", leaf(directory, "test", &format!("cargo test{scope}")));
    draft.cover(&["cargo test", "cargo nextest", "cargo build", "cargo check"]);
    Ok(())
}

pub fn go(source: &Source, draft: &mut Draft) -> Result<()> {
    let text = source.text()?;
    let module =
        text.lines().find_map(|line| line.trim().strip_prefix("module")?.split_whitespace().next());
    let is_workspace = source.name == "go.work";
    ensure!(is_workspace || module.is_some(), "it names no module");
    name_project(source, module.map(|module| module.trim_matches('"')), draft);
    let packages = if is_workspace { "$(go list -m -f '{{.Path}}/...')" } else { "./..." };
    draft.check("go", leaf(&source.directory, "vet", &format!("go vet {packages}")));
    // Without `-count`, Go repeats an earlier pass even if a service has changed since.
    draft.check("go", leaf(&source.directory, "test", &format!("go test -count=1 {packages}")));
    draft.cover(&["go test", "go vet", "go build", "go mod download", "gotestsum"]);
    Ok(())
}

pub fn maven(source: &Source, draft: &mut Draft) -> Result<()> {
    ensure!(source.text()?.contains("<project"), "it has no <project>");
    let program = if source.directory.has("mvnw") { "./mvnw" } else { "mvn" };
    let mut test = leaf(&source.directory, "test", &format!("{program} --batch-mode verify"));
    test["artifacts"] = json!(["**/target/{surefire,failsafe}-reports/TEST-*.xml"]);
    draft.check("maven", test);
    draft.cover(&["mvn", "mvnw"]);
    Ok(())
}

pub fn gradle(source: &Source, draft: &mut Draft) -> Result<()> {
    source.text()?;
    let program = if source.directory.has("gradlew") { "./gradlew" } else { "gradle" };
    // Gradle would otherwise skip tests that passed before, and leave a daemon running.
    let command = format!("{program} --no-daemon --no-build-cache cleanTest test");
    let mut test = leaf(&source.directory, "test", &command);
    test["artifacts"] = json!(["**/build/test-results/**/TEST-*.xml"]);
    draft.check("gradle", test);
    draft.cover(&["gradle", "gradlew"]);
    Ok(())
}
