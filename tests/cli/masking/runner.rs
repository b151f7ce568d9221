//! The runner's own messages and records quote no credential from its input.

use super::{TOKEN, holds};
use crate::harness::Project;

#[test]
fn a_malformed_argument_is_not_echoed() {
    let project = Project::new("test: {name: t, command: 'true'}");
    for (command, flag, value) in [
        (&["start"][..], "--forward-env", "API_TOKEN=swordfish"),
        (&["shell", "t"], "--forward-env", "API_TOKEN=swordfish"),
        (&["start"], "-c", "env.API_TOKEN:swordfish"),
        (&["start"], "-c", "env.API_TOKEN:swordfish=="),
        (&["start"], "-l", "API_TOKEN:swordfish"),
        (&["start"], "--variant", "API_TOKEN swordfish"),
    ] {
        let failed = project.testfile(command).args(&[flag, value]).failure();
        failed.says("API_TOKEN…`: expected").never_says("swordfish");
    }
    assert!(!project.has(".testfile/runs"));
}

#[test]
fn credentials_in_labels_and_variants_are_masked() {
    let project = Project::new("test: {name: t, command: 'true'}");
    let flags = ["-l", "db=postgres://a:swordfish@db/x", "-l", "auth=oauth2", "--variant"];
    project.start(&flags).args(&[format!("token={TOKEN}")]).success().never_says("swordfish");
    let labels = &project.last_run().record["labels"];
    assert_eq!([&labels["db"], &labels["auth"]], ["postgres://a:***@db/x", "oauth2"]);
    assert!(!holds(&project.path(".testfile"), "swordfish"));
    assert!(!holds(&project.path(".testfile"), TOKEN));
}

#[test]
fn a_load_error_masks_the_source_line() {
    for source in [
        "API_TOKEN: swordfish",
        "env:\n  API_TOKEN: a\n  API_TOKEN: swordfish",
        "env:\n  API_TOKEN: \"swordfish",
        "env: {API_TOKEN: swordfish, 1A: b}",
        "env:\n  - API_TOKEN=swordfish",
        "url: postgres://a:swordfish@db/x",
        &format!("value: {TOKEN}"),
    ] {
        let project = Project::new(&format!("test: {{command: 'true'}}\n{source}"));
        for command in [&["start"][..], &["validate", "--json"]] {
            project.testfile(command).failure().never_says("swordfish").never_says(TOKEN);
        }
    }
    let project = Project::new("test: {command: 'true'}\nAPI_TOKEN: swordfish");
    project.start(&[]).failure().says("API_TOKEN: *********");
}
