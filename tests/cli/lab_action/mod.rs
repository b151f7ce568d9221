//! The action, the workflows and the installer among real programs. They need `node`, `act`,
//! `cmark-gfm`, `curl` and `unshare` on the PATH; `TESTFILE_LAB_NODE_MODULES` has `@actions/artifact`.
#![cfg(target_os = "linux")]

mod act;
mod installer;
mod launcher;

use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::github_action::backend::Backend;
use crate::github_action::showing::markup_project;
use crate::github_action::{SUITE, Step};
use crate::harness::{BINARY, Project, Run, copy_directory};

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// The action as a runner checks it out, with a program in place of our source that builds at once.
fn action_directory() -> Project {
    let action = Project::empty();
    copy_directory(&source("scripts/action"), &action.path("scripts/action"));
    action
        .write("action.yml", std::fs::read(source("action.yml")).unwrap())
        .write(
            "Cargo.toml",
            "[package]\nname = \"testfile\"\nversion = \"0.1.0\"\nedition = \"2024\"\n",
        )
        .write(
            "Cargo.lock",
            "version = 4\n\n[[package]]\nname = \"testfile\"\nversion = \"0.1.0\"\n",
        )
        .write(
            "src/main.rs",
            "fn main() {\n    println!(\"compiled: {:?}\", option_env!(\"INPUT_TOKEN\"));\n}\n",
        );
    action
}

fn build_name(action: &Project) -> String {
    action.sh("node scripts/action/fingerprint.cjs").trim().to_owned()
}

fn platform() -> &'static str {
    if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-x64" }
}

/// Starts the real binary, and is quicker to pack and copy.
fn wrapper() -> String {
    format!("#!/bin/bash\nexec '{BINARY}' \"$@\"\n")
}

/// A release's files, by name.
fn release_of(program: &str) -> [(String, Vec<u8>); 2] {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(program.as_bytes()).unwrap();
    let (name, packed) = (format!("testfile-{}.gz", platform()), packed.finish().unwrap());
    let sums = format!(
        "{}  testfile-other.gz\n{}  {name}\n",
        "0".repeat(64),
        hex::encode(Sha256::digest(&packed))
    );
    [("SHA256SUMS".to_owned(), sums.into_bytes()), (name, packed)]
}

#[test]
#[ignore = "needs node and @actions/artifact"]
fn the_official_client_downloads_what_we_upload() {
    let project = Project::new(SUITE);
    let backend = Backend::start();
    let step = Step::new(&project, &backend).env("GITHUB_WORKSPACE", ".");
    step.exits(0);
    let modules = std::env::var("TESTFILE_LAB_NODE_MODULES").unwrap();
    std::os::unix::fs::symlink(modules, project.path("node_modules")).unwrap();
    project.write(
        "download.mjs",
        r#"
        import client from "@actions/artifact";
        const { artifact } = await client.getArtifact("testfile-run");
        const done = await client.downloadArtifact(artifact.id, { path: "downloaded", expectedHash: artifact.digest });
        console.log(`digest ${artifact.digest} mismatch ${done.digestMismatch}`);
        "#,
    );
    step.program("node")
        .args(&["download.mjs"])
        .success()
        .says("digest sha256:")
        .says("mismatch false");
    let run = Run::open(project.path("downloaded"));
    assert_eq!(run.record, project.last_run().record);
    assert_eq!(run.log("all/a"), "a\n");
}

#[test]
#[ignore = "needs cmark-gfm"]
fn githubs_own_parser_finds_no_markup_of_a_tests_in_the_summary() {
    let (project, backend) = (markup_project(), Backend::start());
    project.write("summary.md", Step::new(&project, &backend).exits(1).summary);
    let xml = project.sh("cmark-gfm --unsafe -e table -e autolink -t xml summary.md");
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let page = roxmltree::Document::parse_with_options(&xml, options).unwrap();
    let theirs =
        page.descendants().filter(|node| node.is_text() && node.text().unwrap().contains("evil"));
    let mut places: Vec<_> = theirs.map(|node| node.parent().unwrap().tag_name().name()).collect();
    places.sort_unstable();
    assert_eq!(places, ["code", "code", "code", "code", "code_block"], "{xml}");
    assert_eq!(page.descendants().filter(|node| node.has_tag_name("table_row")).count(), 3);
}

#[test]
#[ignore = "needs node"]
fn the_fingerprint_covers_every_file_that_the_compiler_reads() {
    let list = "console.log(require('./scripts/action/fingerprint.cjs').sourceFiles().join('\\n'))";
    let mut node = Project::empty().program("node").args(&["-e", list]);
    node.0.current_dir(source(""));
    let covered: Vec<_> = node.success().stdout.lines().map(source).collect();
    // Cargo writes this when it is asked for the binary.
    let read = std::fs::read_to_string(Path::new(BINARY).with_extension("d")).unwrap();
    let read: Vec<_> = read.split_whitespace().skip(1).map(path_clean::clean).collect();
    assert!(read.contains(&source("src/main.rs")));
    for file in read {
        assert!(covered.contains(&file), "{} is not in the fingerprint", file.display());
    }
}
