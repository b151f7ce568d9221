//! The cache and the selectors share one dependency graph and one input set.

mod implicit_inputs;
mod prerequisites;
mod properties;
mod rerunning;

use crate::harness::Project;

/// The last part of the path of each leaf that `inspect` selects with `flags`, joined by `|`.
#[track_caller]
fn list_selected(project: &Project, flags: &[&str]) -> String {
    let listing = project.testfile(&["inspect"]).args(flags).args(&["--json"]).success().json();
    let leaves = listing["tests"].as_array().unwrap().iter().filter(|it| it["kind"] == "command");
    leaves.map(|leaf| leaf["name"].as_str().unwrap()).collect::<Vec<_>>().join("|")
}

/// Commits everything on `main`, and checks out the branch `work`.
fn create_repository(project: &Project) {
    project.sh("git init -q -b main; git add -A; git commit -qm base; git checkout -qb work");
}
