//! Seeded properties of globs, overrides, env files and records, whatever text they are given.

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use testfile::document::{self, env_file, overrides};
use testfile::fs::glob::{Globs, Purpose, check_syntax};
use testfile::store::run::Run;

use crate::harness::Project;
use crate::properties::seeded;

/// A pattern with braces, beside the names that it stands for.
fn braced() -> impl Strategy<Value = (String, Vec<String>)> {
    let word = "[abé]".prop_map(|word| (word.clone(), vec![word]));
    word.prop_recursive(4, 12, 3, |inner| {
        ("[ab]?", vec(inner, 1..4)).prop_map(|(head, choices)| {
            let (texts, names): (Vec<_>, Vec<_>) = choices.into_iter().unzip();
            let names = names.concat().into_iter().map(|name| format!("{head}{name}"));
            (format!("{head}{{{}}}", texts.join(",")), names.collect())
        })
    })
}

fn overridden(project: &Project, flag: String) -> document::LoadResult<document::model::Document> {
    document::load(&project.path("Testfile"), &overrides::collect([], &[flag])?)
}

const RECORD: &str = "id: r
startedAt: 2027-01-01T00:00:00.000Z
status: failed
shard: {index: 1, total: 2, plan: p}
tests:
  - path: t
    status: failed
    durationMs: 12
";

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn braces_match_their_names_and_no_other((pattern, names) in braced(), other in "[abé]{1,3}") {
        let base = Path::new("base");
        let globs = Globs::new(base, &[pattern], Purpose::Entries).unwrap();
        prop_assert!(names.iter().all(|name| globs.matches(&base.join(name))));
        prop_assert_eq!(globs.matches(&base.join(&other)), names.contains(&other));
    }

    #[test]
    fn a_walk_finds_what_matches_or_the_glob_is_refused(pattern in r"(\*|\*\*/|\.[a*]|[?aé,!{}\[\]-]|[a*]/){1,6}") {
        let project = Project::empty();
        let files = [".a/a", "a/.é", "a/a/é", "aa", "é"];
        for file in files {
            project.write(file, "");
        }
        match Globs::new(&project.root, &[&pattern], Purpose::Files) {
            Err(message) => prop_assert!(message.contains(&pattern)),
            Ok(globs) => {
                let found: Vec<_> = globs.find(|_| ()).unwrap().into_iter().map(|found| found.name).collect();
                let matching: Vec<_> = files.into_iter().filter(|file| globs.matches(&project.path(file))).collect();
                prop_assert_eq!(found, matching);
            }
        }
    }

    #[test]
    fn plain_text_in_an_override_arrives_as_typed(value in r"[a0-9.-][a0-9é .:#=,\]'-]{0,8}[a0-9]") {
        let project = Project::new("env: {A: x}\ntest: {command: x}");
        let loaded = overridden(&project, format!("ENV.a={value}")).unwrap();
        prop_assert_eq!(loaded.context.env["A"].as_written(), value);
    }

    #[test]
    fn any_override_applies_or_names_its_fault(
        path in r"((test|sequence|env|0|1|-1|name|matrix|é|)(\.|__)){0,3}(env|name|timeout|0|)",
        value in r#"(null|true|1|é|&a |\*a|[\[\]{}:,'" ]){0,6}"#,
    ) {
        let project = Project::new("test: {sequence: [{command: x}]}");
        match overridden(&project, format!("{path}={value}")) {
            Ok(loaded) => prop_assert_ne!(loaded.digest, document::load(&project.path("Testfile"), &[]).unwrap().digest),
            Err(error) => prop_assert!(error.to_string().contains("--config") || error.line().is_some(), "{error}"),
        }
    }

    #[test]
    fn any_env_file_is_read_or_refused_without_its_values(text in r#"(\nA=|\nexport B =|=s3cret|\$\{\{|\}\}|[ #'"é\r\n]){0,12}"#) {
        match env_file::parse(&text) {
            Ok(entries) => prop_assert!(entries.iter().all(|(name, _)| name == "A" || name == "B")),
            Err((line, cause)) => prop_assert!(line <= text.len() + 1 && !cause.contains("s3cret")),
        }
    }

    #[test]
    fn a_damaged_record_is_refused_by_name_or_stays_red(
        at: Index,
        removed in 0..12_usize,
        added in r#"(|&a |\*a|<<: |-1|99999999999999999999|[\[{"é\t\n\x00])"#,
    ) {
        let (head, tail) = RECORD.split_at(at.index(RECORD.len()));
        let project = Project::empty();
        project.write("run.yaml", [head, &added, tail.get(removed..).unwrap_or("")].concat());
        match Run::open(&project.root) {
            Ok(run) => prop_assert!(run.record.status.is_bad()),
            Err(error) => prop_assert!(error.to_string().contains("run.yaml")),
        }
    }
}

#[test]
fn nested_braces_count_each_alternative_once() {
    assert_eq!(check_syntax(&("{a,".repeat(20) + &"}".repeat(20))), Ok(()));
}

#[test]
fn a_glob_is_taken_up_to_its_limit() {
    for piece in ["?", "*a", "{a}"] {
        assert_eq!(check_syntax(&piece.repeat(4096 / piece.len())), Ok(()));
        assert!(check_syntax(&piece.repeat(300_000)).unwrap_err().contains("limit of 4096 bytes"));
    }
}
