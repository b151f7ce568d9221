//! The JSON Schema, held to the decoder, and the other files that are generated from the program.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Project, contract_data, read_yaml};

fn schema() -> Value {
    Project::empty().testfile(&["schema"]).success().json()
}

fn validator() -> jsonschema::Validator {
    jsonschema::validator_for(&schema()).unwrap()
}

fn assert_current(name: &str, command: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    let wanted = Project::empty().testfile(&[command]).success().stdout;
    if std::env::var_os("TESTFILE_REWRITE").is_some() {
        fs::write(&file, &wanted).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap().lines().eq(wanted.lines()),
        "{name} is out of date; run `TESTFILE_REWRITE=1 cargo test --test cli is_current`"
    );
}

#[test]
fn the_schema_is_current() {
    assert_current("schema/testfile.schema.json", "schema");
}

#[test]
fn the_reference_is_current() {
    assert_current("docs/reference.md", "__reference");
}

#[test]
fn the_reference_has_nested_commands_and_no_hidden_ones() {
    (Project::empty().testfile(&["__reference"]).success())
        .says("\n### testfile archive pack\n")
        .says("| `-w, --watch` | Run again")
        .says("(one of `alpha`, `appearance`, `count`; default `alpha`)")
        .never_says("__");
}

fn files_below(directory: &Path) -> Vec<PathBuf> {
    let entries =
        ignore::WalkBuilder::new(directory).require_git(false).build().map(Result::unwrap);
    entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect()
}

#[track_caller]
fn assert_accepts(validator: &jsonschema::Validator, file: &Path) {
    if let Err(error) = validator.validate(&read_yaml(file)) {
        panic!("{}: {error} at {}", file.display(), error.instance_path());
    }
}

#[test]
fn the_schema_accepts_our_own_testfiles() {
    let validator = validator();
    let mut files = files_below(env!("CARGO_MANIFEST_DIR").as_ref());
    files.retain(|file| testfile::document::FILE_NAMES.iter().any(|name| file.ends_with(name)));
    assert!(files.len() >= 2);
    files.iter().for_each(|file| assert_accepts(&validator, file));
}

#[test]
#[ignore = "needs the public test data"]
fn the_schema_accepts_the_valid_samples_and_refuses_the_invalid() {
    let validator = validator();
    let [mut valid, invalid, cases] = ["examples/valid", "examples/invalid", "conformance"]
        .map(|directory| files_below(&contract_data().join(directory)));
    assert!(valid.len() >= 22 && invalid.len() >= 23);
    valid.extend(cases.into_iter().filter(|file| file.ends_with("Testfile")));
    valid.iter().for_each(|file| assert_accepts(&validator, file));
    for file in invalid {
        assert!(!validator.is_valid(&read_yaml(&file)), "{}", file.display());
    }
}

#[test]
fn a_foreach_template_may_put_its_values_in_names_and_tags() {
    let project = Project::new(
        "
        test:
          foreach: a*
          template:
            tags: ['${{ each.name }}']
            env: {'IN_${{ each.name }}': 1}
            command: 'true'
        ",
    );
    project.write("api/file", "").testfile(&["validate"]).success();
    assert_accepts(&validator(), &project.path("Testfile"));
}

/// Sets each key that the schema has to each of many values, and asks both.
#[test]
fn the_schema_and_the_decoder_agree_on_every_key() {
    let (schema, validator, project) = (schema(), validator(), Project::empty());
    project.write_testfile("word/Testfile", "test: {command: 'true'}");
    let code = json!({"command": "x"});
    let test = |test: Value| json!({"version": 0, "test": test});
    let leaf = |key: &str, value: Value| test(json!({"command": "x", key: value}));
    let service = |service: Value| json!({"version": 0, "test": code, "services": {"s": service}});
    let ready = |key: &str, probe: Value| service(json!({"command": "x", "ready": {key: probe}}));
    let foreach = test(json!({"foreach": {"glob": "word"}, "template": code}));
    let step = service(json!({"once": true, "container": {"image": "x"}}));
    let process = service(json!({"command": "x", "stop": {}}));
    let places = [
        (test(code.clone()), "", ""),
        (test(json!({"parallel": [code]})), "/test/parallel/0", "parallelTest"),
        (test(json!({"sequence": [code]})), "/test", "parallelTest"),
        (test(json!({"include": "word"})), "/test", "parallelTest"),
        (foreach.clone(), "/test", "parallelTest"),
        (foreach, "/test/foreach", "foreach"),
        (leaf("retry", json!({"count": 1})), "/test/retry", "retry"),
        (leaf("split", json!({"files": "x"})), "/test/split", "split"),
        (leaf("setup", code.clone()), "/test/setup", "hook"),
        (leaf("container", json!({"image": "x"})), "/test/container", "testContainer"),
        (process.clone(), "/services/s", "service"),
        (process, "/services/s/stop", "stop"),
        (step.clone(), "/services/s", "service"),
        (step, "/services/s/container", "serviceContainer"),
        (ready("tcp", json!(1)), "/services/s/ready", "ready"),
        (ready("http", json!({"url": "x"})), "/services/s/ready/http", "http"),
        (ready("tcp", json!({"port": 1})), "/services/s/ready/tcp", "tcp"),
        (ready("log", json!({"pattern": "x"})), "/services/s/ready/log", "log"),
        (ready("exec", code.clone()), "/services/s/ready/exec", "exec"),
    ];
    let values = json!([
        null, true, false, 0, 1, 200, 300, "", "word", "two words", "1m30s", "SIGINT", "each", "together",
        "always", "missing", "never", "stdout", "stderr", "any", [], [""], ["word"], ["word", "word"], ["1:2"],
        [{"command": "x"}], {}, {"a": 1}, {"a-b": 1}, {"a": "random"}, {"a": [1]}, {"a": []},
        {"a-b": {"command": "x"}}, {"command": "x"}, {"image": "x"}, {"tcp": 1},
    ]);
    // These take more than the shape to see.
    let deeper = ["matches nothing", "cannot read", "includes itself", "expected a port from"];
    let mut disagreements = Vec::new();
    for (document, pointer, definition) in places {
        let map = if pointer.is_empty() { &schema } else { &schema["definitions"][definition] };
        let map = if map["properties"].is_null() { &map["anyOf"][1] } else { map };
        for (key, property) in map["properties"].as_object().unwrap() {
            assert!(property["description"].as_str().unwrap().ends_with('.'), "{key}");
            for value in values.as_array().unwrap() {
                let mut changed = document.clone();
                changed.pointer_mut(pointer).unwrap()[key] = value.clone();
                // A new file each time, since some file systems flush one that is overwritten.
                let file = project.write("Testfile", changed.to_string()).path("Testfile");
                let error = testfile::document::load(&file, &[]).err();
                fs::remove_file(file).unwrap();
                let is_deep = |error: &testfile::document::LoadError| {
                    deeper.iter().any(|sign| error.message.contains(sign))
                        || key == "needs" && value.is_array()
                };
                if validator.is_valid(&changed) != error.is_none()
                    && !error.as_ref().is_some_and(is_deep)
                {
                    let error = error.map(|error| error.message);
                    disagreements.push(format!("{pointer}/{key}: {value}: {error:?}"));
                }
            }
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
