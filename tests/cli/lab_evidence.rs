//! Against the real cosign, which `LAB_COSIGN` names, with keys from openssl, and against the
//! CDEvents schemas in the folder `LAB_CDEVENTS_SCHEMAS`.

use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{Call, Project};

const TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

fn setting(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set")).into()
}

fn cosign(project: &Project, arguments: &[&str]) -> Call {
    let call = project.program(setting("LAB_COSIGN")).args(arguments);
    call.env("HOME", &project.root).env("COSIGN_PASSWORD", "lab")
}

fn tested(yaml: &str, code: i32) -> Project {
    let project = Project::new(yaml);
    project
        .write("app", "built")
        .write("other", "not tested")
        .start(&["--subject", "app"])
        .exits(code);
    project
}

#[test]
#[ignore = "needs cosign and openssl"]
fn cosign_verifies_our_bundle() {
    let project = tested(crate::evidence::SUITE, 0);
    let verify = |key| {
        let flags =
            ["--key", key, "--insecure-ignore-tlog", "--type", TYPE, "--bundle", "bundle.json"];
        cosign(&project, &["verify-blob-attestation"]).args(&flags)
    };
    cosign(&project, &["generate-key-pair"]).success();

    // PKCS #8, and SEC 1 after the curve's parameters.
    for generate in [
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256",
        "ecparam -name prime256v1 -genkey",
    ] {
        project.sh(&format!(
            "openssl {generate} -out key.pem; openssl pkey -in key.pem -pubout -out key.pub"
        ));
        project.testfile(&["attest", "--key", "key.pem", "-o", "bundle.json"]).success();

        verify("key.pub").args(&["app"]).success().says("Verified OK");
        verify("key.pub").args(&["other"]).failure();
        verify("cosign.pub").args(&["app"]).failure();
    }

    let commit = project.sh(
        "echo '*' > .gitignore; git init -q; git commit -qm one --allow-empty; git rev-parse HEAD",
    );
    project.start(&["--subject", "HEAD"]).success();
    project.testfile(&["attest", "--key", "key.pem", "-o", "bundle.json"]).success();
    verify("key.pub").args(&["--digest", commit.trim(), "--digestAlg", "gitCommit"]).success();
}

#[test]
#[ignore = "needs cosign"]
fn we_verify_what_cosign_signed_over_our_predicate() {
    let signed = |project: &Project, kind, file| {
        cosign(project, &["generate-key-pair", "--output-key-prefix", &format!("{file}-key")])
            .success();
        project.testfile(&["attest", "-o", "predicate.json"]).success();
        (cosign(project, &["attest-blob", "--yes", "--key", &format!("{file}-key.key")]))
            .args(&["--use-signing-config=false", "--tlog-upload=false", "--type", kind])
            .args(&["--predicate", "predicate.json", "--bundle", "bundle.json", file])
            .success();
        project.testfile(&[
            "verify",
            "bundle.json",
            "--key",
            &format!("{file}-key.pub"),
            "--subject",
            file,
        ])
    };
    let (passed, failed) =
        (|| tested(crate::evidence::SUITE, 0), tested("test: {name: a, command: exit 1}", 1));
    let project = passed();
    let config = project.testfile(&["validate", "--digest"]).success().stdout;

    let demands = ["--require", "all/e2e", "--max-age", "1h", "--config", config.trim()];
    signed(&project, TYPE, "app").args(&demands).success().says("3 tests passed");
    signed(&project, TYPE, "other").failure().says("about another subject");
    signed(&passed(), "https://example.test/other", "app").failure().says("no test result");
    signed(&failed, TYPE, "app").failure().says("the result is FAILED");
}

#[test]
#[ignore = "needs the CDEvents schemas"]
fn every_kind_of_event_fits_its_schema() {
    let events = crate::cdevents::events_of_mixed_run();

    assert!(events.len() > 5);
    for event in events {
        let words: Vec<_> = event["context"]["type"].as_str().unwrap().split('.').collect();
        let file = setting("LAB_CDEVENTS_SCHEMAS").join(format!("{}{}.json", words[2], words[3]));
        let mut schema: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        // We send no links, and their schema is another file.
        schema["properties"]["context"]["properties"]["links"] = false.into();
        let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        validator.validate(&event).unwrap_or_else(|error| panic!("{error}: {event}"));
    }
}
