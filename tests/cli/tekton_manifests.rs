//! The shipped Tekton manifests, as far as they can be checked without a cluster.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::read_yaml;

const CONTEXT: [&str; 3] =
    ["context.taskRun.name", "context.taskRun.namespace", "context.task.retry-count"];

/// The files of the Tasks and Pipelines.
pub fn files() -> Vec<PathBuf> {
    let directory = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tekton")).unwrap();
    let is_wanted = |path: &PathBuf| {
        ["-task.yaml", "-pipeline.yaml"].iter().any(|end| path.to_str().unwrap().ends_with(end))
    };
    directory.map(|entry| entry.unwrap().path()).filter(is_wanted).collect()
}

pub fn spec_of(name: &str) -> Value {
    let mut manifests = files().into_iter().map(|file| read_yaml(&file));
    manifests.find(|manifest| manifest["metadata"]["name"] == name).expect(name)["spec"].take()
}

/// The objects in a file of `tekton/triggers`, and the PipelineRun that they start.
pub fn trigger(name: &str) -> (Vec<Value>, Value) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tekton/triggers").join(name);
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&fs::read_to_string(file).unwrap()).unwrap();
    let run = objects.iter().find_map(|object| match object["kind"].as_str()? {
        "ConfigMap" => serde_saphyr::from_str(object["data"]["run.yaml"].as_str()?).ok(),
        "TriggerTemplate" => Some(object["spec"]["resourcetemplates"][0].clone()),
        _ => None,
    });
    (objects, run.unwrap())
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    items(list).map(|item| item["name"].as_str().unwrap())
}

/// What stands in each `$(…)`.
fn references(value: &Value) -> BTreeSet<String> {
    let text = value.to_string();
    text.split("$(").skip(1).map(|rest| rest.split(')').next().unwrap().to_owned()).collect()
}

fn param_references(spec: &Value) -> BTreeSet<String> {
    let spell = |param: &Value| {
        let all = if param["type"] == "array" { "[*]" } else { "" };
        format!("params.{}{all}", param["name"].as_str().unwrap())
    };
    items(&spec["params"]).map(spell).collect()
}

#[test]
fn tasks_refer_to_what_they_declare_and_use_every_param() {
    for name in ["", "-merge", "-upload", "-attest", "-verify"].map(|end| format!("testfile{end}"))
    {
        let spec = spec_of(&name);
        let (used, mut known) = (references(&spec), param_references(&spec));
        known.remove("params.kubectl-version");
        assert!(known.is_subset(&used), "{name} ignores {:?}", known.difference(&used));
        known.extend(CONTEXT.map(str::to_owned));
        known.extend(names(&spec["results"]).map(|name| format!("results.{name}.path")));
        known.extend(names(&spec["workspaces"]).map(|name| format!("workspaces.{name}.path")));
        assert!(used.is_subset(&known), "{name} lacks {:?}", used.difference(&known));

        for step in items(&spec["steps"]) {
            assert!(step["script"].is_null() && references(&step["command"]).is_empty());
            if step["command"][0] == "sh" {
                assert!(references(&step["args"][0]).is_empty(), "{name} splices into a script");
            }
            // An array can only be a whole argument.
            let is_whole = |text: &&Value| text.as_str().is_some_and(|text| text.starts_with("$("));
            let whole = items(&step["args"]).filter(is_whole).map(Value::to_string);
            let arrays = whole.filter(|text| text.ends_with("[*])\"")).count();
            assert_eq!(step.to_string().matches("[*]").count(), arrays, "{name}");
        }
    }
}

#[test]
fn pipelines_give_tasks_only_what_they_take() {
    for name in ["testfile-ci", "testfile-sharded"] {
        let spec = spec_of(name);
        let mut known = param_references(&spec);
        assert!(known.is_subset(&references(&spec)), "{name} ignores a param");
        known.insert("tasks.fetch.results.commit".to_owned());
        for section in ["tasks", "finally"] {
            for task in items(&spec[section]).filter(|task| task["taskRef"]["name"] != "git-clone")
            {
                let called = spec_of(task["taskRef"]["name"].as_str().unwrap());
                // Tekton accepts an unknown param in silence.
                for param in items(&task["params"]).chain(items(&task["matrix"]["params"])) {
                    let declared =
                        items(&called["params"]).find(|own| own["name"] == param["name"]);
                    let declared = declared.unwrap_or_else(|| panic!("{name} passes {param}"));
                    assert_eq!(declared["type"] == "array", param["value"].is_array(), "{param}");
                }
                assert!(names(&task["workspaces"]).eq(names(&called["workspaces"])));
                let task = task["name"].as_str().unwrap();
                let spell = |result| format!("{section}.{task}.results.{result}");
                known.extend(names(&called["results"]).map(spell));
            }
        }
        let used = references(&spec);
        assert!(used.is_subset(&known), "{name} lacks {:?}", used.difference(&known));
    }
}

#[test]
fn triggers_give_the_pipeline_what_it_needs_and_takes() {
    for name in ["schedule.yaml", "event.yaml"] {
        let run = &trigger(name).1["spec"];
        let pipeline = spec_of(run["pipelineRef"]["name"].as_str().unwrap());
        let given: BTreeSet<_> = names(&run["params"]).collect();
        assert!(given.is_subset(&names(&pipeline["params"]).collect()), "{name}");
        let mut required = items(&pipeline["params"]).filter(|param| param["default"].is_null());
        assert!(required.all(|param| given.contains(param["name"].as_str().unwrap())), "{name}");
        assert!(names(&run["workspaces"]).eq(names(&pipeline["workspaces"])), "{name}");
    }
}

#[test]
fn every_manifest_names_the_image_of_this_version() {
    assert_eq!(files().len(), 7);
    for file in files() {
        let manifest = read_yaml(&file);
        let image =
            items(&manifest["spec"]["params"]).find(|param| param["name"] == "runner-image");
        let image = image.unwrap()["default"].as_str().unwrap();
        assert!(image.ends_with(concat!("/testfile:", env!("CARGO_PKG_VERSION"))), "{file:?}");
    }
}
