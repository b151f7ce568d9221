//! `testfile merge`.

use serde_json::{Value, json};

use crate::harness::{Finished, Project, Run, contract_data, copy_directory};
use crate::packed::zip;
use crate::shards::{BUILD_THEN_TEST, flat};

/// Runs a leg with the given exit code, and gives its id.
pub fn leg(project: &Project, flags: &[&str], exit_code: i32) -> String {
    let record = project.start(flags).args(&["--reporter", "json"]).exits(exit_code).json();
    record["id"].as_str().unwrap().to_owned()
}

fn shards<const N: usize>(project: &Project, flags: &[&str]) -> [String; N] {
    std::array::from_fn(|index| {
        leg(project, &[flags, &["--shard", &format!("{}/{N}", index + 1)]].concat(), 0)
    })
}

/// The output, and the run that it names.
#[track_caller]
pub fn merge(project: &Project, arguments: &[impl AsRef<str>], exit_code: i32) -> (Finished, Run) {
    let arguments: Vec<_> = arguments.iter().map(AsRef::as_ref).collect();
    let output = project.testfile(&["merge"]).args(&arguments).exits(exit_code);
    let id = output.stdout.split_whitespace().last().expect(&output.stderr);
    let run = project.run(id);
    (output, run)
}

#[track_caller]
fn refused(project: &Project, arguments: &[&str]) -> Finished {
    let before = project.run_ids();
    let output = project.testfile(&["merge"]).args(arguments).failure();
    assert_eq!(project.run_ids(), before);
    output
}

/// A run in the folder `legs/<id>` with one test and its log; `keys` replace the record's own.
fn written(project: &Project, id: &str, status: &str, keys: Value) -> String {
    let mut record = json!({
        "id": id, "startedAt": "2027-03-09T08:15:02.040Z", "durationMs": 100, "status": status,
        "tests": [{"path": "unit", "status": status, "log": "tests/unit.log"}],
    });
    record.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    project.write(&format!("legs/{id}/run.yaml"), record.to_string());
    project.write(&format!("legs/{id}/tests/unit.log"), format!("log of {id}\n"));
    format!("legs/{id}")
}

/// Leg `index` of the two of a job.
fn job(os: &str, index: u32, attempt: u32) -> Value {
    let leg = json!({"index": index, "total": 2});
    json!({
        "variants": {"os": os},
        "ci": {"commit": "c0ffee", "run": "7", "job": "test", "attempt": attempt, "leg": leg},
    })
}

/// Each case's name, with `!` if it failed.
fn junit_cases(run: &Run) -> Vec<String> {
    let xml = run.file(&run.record["junit"]);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let mark = |case: roxmltree::Node| {
        if case.children().any(|child| child.has_tag_name("failure")) { "!" } else { "" }
    };
    cases.map(|case| format!("{}{}", case.attribute("name").unwrap(), mark(case))).collect()
}

#[test]
fn all_shards_make_a_green_run_with_each_prerequisite_once() {
    let project = Project::new(BUILD_THEN_TEST);
    let ids = shards::<3>(&project, &["-c", "name=Shop & Co"]);

    let (output, run) = merge(&project, &ids, 0);

    output.says("shard=2/3").says("PASSED  6 passed from 3 legs");
    assert_eq!((&run.id()[..16], &run.id()[24..]), (&ids[0][..16], "-merged"));
    assert_eq!(junit_cases(&run), ["install", "build", "a", "d", "b", "c"]);
    assert!(run.file(&run.record["junit"]).contains(r#"<testsuites name="Shop &amp; Co""#));
    assert_eq!(run.tests().len(), 8);
    assert_eq!(run.log("all/tests/b"), "b\n");
    assert_eq!(run.test("all/tests/b")["origin"], ids[1]);
    assert!(run.test("all")["origin"].is_null());
}

#[test]
fn a_missing_shard_fails_the_merge_and_names_what_nobody_ran() {
    let project = Project::new(BUILD_THEN_TEST);
    let [_, second, third] = shards(&project, &["--variant", "os=linux"]);

    let (output, run) = merge(&project, &[second, third], 1);

    output.says("shard 1/3 (os=linux)").says("all/tests/d").says("FAILED  incomplete");
    assert_eq!((&run.record["status"], &run.record["exitCode"]), (&json!("failed"), &json!(1)));
    assert_eq!(
        run.record["merged"]["missing"],
        json!({"legs": ["shard 1/3 (os=linux)"], "tests": ["all/tests/a", "all/tests/d"]})
    );
    assert!(run.error("all/tests/a").contains("nobody ran it"));
    assert_eq!(run.test("all")["status"], "aborted");
    assert_eq!(junit_cases(&run)[4..], ["a (os=linux)!", "d (os=linux)!", "complete!"]);
}

#[test]
fn tests_that_a_filter_left_out_are_not_missing() {
    let project = flat(&["a1", "a2", "b"]);
    let ids = shards::<3>(&project, &["--only", "all/a1", "--only", "all/a2"]);

    assert_eq!(merge(&project, &ids, 0).1.record["selected"], json!(["all/a1", "all/a2"]));
    assert_eq!(
        merge(&project, &ids[1..], 1).1.record["merged"]["missing"]["tests"],
        json!(["all/a1"])
    );
    // Even the empty shard has to be there.
    merge(&project, &ids[..2], 1).0.says("shard 3/3");
}

#[test]
fn shards_of_different_plans_are_never_complete() {
    let project = flat(&["a", "b", "c"]);
    project.write("t.json", r#"{"tests": {"all/a": 90, "all/b": 1, "all/c": 1}}"#);
    let first = leg(&project, &["--shard", "1/2", "--timings", "t.json"], 0);
    let second = leg(&project, &["--shard", "2/2"], 0);
    let overlapping = leg(&project, &["--shard", "1/3"], 0);

    let (output, run) = merge(&project, &[&first, &second], 1);

    output.says("different plans").says("shard 2/2 of plan");
    assert_eq!(run.record["merged"]["missing"]["tests"], json!(["all/c"]));
    merge(&project, &[&first, &overlapping], 1);
}

#[test]
fn each_set_of_variants_needs_its_own_shards() {
    let project = flat(&["a", "b"]);
    let [linux1, linux2] = shards(&project, &["--variant", "os=linux"]);
    let [mac1, mac2] = shards(&project, &["--variant", "os=mac"]);

    let (_, run) = merge(&project, &[&linux1, &linux2, &mac1, &mac2], 0);

    assert_eq!(run.record["merged"]["variants"], json!({"os": ["linux", "mac"]}));
    merge(&project, &[&linux1, &mac2], 1).0.says("shard 2/2 (os=linux)").says("shard 1/2 (os=mac)");
}

#[test]
fn a_prerequisite_has_its_worst_status_even_with_the_shard_as_a_variant() {
    let project = Project::new(BUILD_THEN_TEST);
    let build =
        "test.sequence.1.command=test ! -e broken && touch built || { echo no compiler; exit 2; }";
    let first = leg(&project, &["--shard", "1/2", "--variant", "shard=1/2", "-c", build], 0);
    project.write("broken", "");
    let second = leg(&project, &["--shard", "2/2", "--variant", "shard=2/2", "-c", build], 1);

    let (output, run) = merge(&project, &[first, second], 1);

    output.says("all/build (shard=2/2): exit code 2").never_says("incomplete");
    assert!(run.statuses().starts_with("all=failed all/install=passed all/build=failed"));
    assert_eq!(run.tests().len(), 8);
    assert!(run.log("all/build").contains("no compiler"));
}

#[test]
fn a_group_keeps_the_log_of_the_shard_where_its_setup_failed() {
    let project = flat(&["a", "b"]);
    let setup = "test.setup.command=cat disk; grep -q fine disk";
    let first = leg(project.write("disk", "fine"), &["--shard", "1/2", "-c", setup], 0);
    let second = leg(project.write("disk", "full"), &["--shard", "2/2", "-c", setup], 1);

    let (output, run) = merge(&project, &[first, second], 1);

    output.says("all: setup failed");
    assert!(run.log("all").contains("full"));
}

#[test]
fn a_variant_that_names_no_shard_does_not_pass_for_the_whole_suite() {
    let project = Project::empty();
    for shard in ["0/4", "5/4", "1/4000000000"] {
        let leg = written(&project, "a", "passed", json!({"variants": {"shard": shard}}));
        refused(&project, &[&leg]).says(shard);
    }
}

#[test]
fn legs_with_the_same_test_need_distinct_variants() {
    let project = flat(&["a", "b"]);
    let [whole, again] = [0; 2].map(|_| leg(&project, &[], 0));
    let [first, second] = shards(&project, &[]);
    let repeated = leg(&project, &["--shard", "1/2"], 0);

    refused(&project, &[&whole, &again]).says("both have the test all/a").says("--variant");
    refused(&project, &[&first, &second, &whole]).says("both have the test all/a");
    refused(&project, &[&first, &second, &repeated]).says("both shard 1/2").says("--variant");
    merge(&project, &[&whole, &whole], 0).0.says("from 1 leg ");
}

#[test]
fn the_top_level_is_made_of_what_the_legs_have_in_common() {
    let project = Project::empty();
    let late = json!({
        "variants": {"os": "mac", "db": "pg"}, "labels": {"pr": "1", "by": "a"}, "machine": "m",
        "env": {"A": "1", "B": "1"}, "ports": {"web": 80}, "selected": ["x"], "cancelled": true,
        "tests": [{"path": "unit", "status": "aborted", "startedAt": "2027-03-09T08:15:02.050Z",
                   "startedAfterMs": 10, "durationMs": 5, "vendor": "kept"}],
        "services": [{"name": "db", "log": "tests/unit.log"}],
    });
    let early = json!({
        "variants": {"db": "pg", "os": "linux"}, "labels": {"by": "b", "sha": "f"},
        "env": {"A": "1", "B": "2"}, "ports": {"web": 80}, "selected": ["y", "x"],
        "startedAt": "2027-03-09T08:15:01.000Z", "analysis": {"text": "mine"},
        "tests": [{"path": "unit", "status": "failed", "tolerated": true}],
    });
    let legs = [
        written(&project, "late", "aborted", late),
        written(&project, "early", "passed", early),
        written(&project, "empty", "passed", json!({"tests": [], "variants": {"db": "pg"}})),
    ];

    let (_, run) = merge(&project, &legs, 1);

    let expected = json!({
        "id": "20270309-081501-17898e5f-merged", "durationMs": 300, "status": "aborted", "exitCode": 130,
        "cancelled": true, "variants": {"db": "pg"}, "labels": {"pr": "1", "by": "a", "sha": "f"},
        "env": {"A": "1"}, "ports": {"web": 80}, "selected": ["x", "y"], "machine": null,
        "analysis": null,
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&run.record[key], value));
    assert_eq!(run.tests()[0]["startedAfterMs"], 1050);
    assert_eq!(run.tests()[0]["vendor"], "kept");
    assert_eq!(run.record["services"][0]["origin"], "late");
    assert_eq!(run.record["services"][0]["log"], "tests/late/unit.log");
}

#[test]
fn a_job_needs_all_its_legs_unless_something_else_is_expected() {
    let project = Project::empty();
    let linux = written(&project, "linux", "passed", job("linux", 1, 1));
    let mac = written(&project, "mac", "passed", job("mac", 2, 1));

    merge(&project, &[&linux], 1).0.says("leg 2/2 of the job test");
    merge(&project, &[&linux, &mac], 0);
    merge(&project, &[&linux, "--expect", "1"], 1).0.says("leg 2/2");
    merge(&project, &["legs", "--expect", "3"], 1).0.says("1 of the 3 legs expected");
    merge(&project, &["legs", "--expect", "1"], 0).0.says("only 1 are expected");
    merge(&project, &["legs", "--expect", "os = linux, mac"], 0);
    merge(&project, &["legs", "--expect", "os=linux,win"], 1).0.says("missing:\n  os=win\n");
    merge(&project, &["legs", "--expect", "db=pg"], 1).0.says("db=pg");
    for bad in ["0", "two", "os=", "=a"] {
        refused(&project, &["legs", "--expect", bad]).says("cannot expect");
    }
}

#[test]
fn expected_keys_of_one_matrix_are_needed_in_every_combination() {
    let project = Project::empty();
    for (id, variants) in [
        ("a", json!({"os": "linux", "node": "20"})),
        ("b", json!({"os": "linux", "node": "22"})),
        ("c", json!({"os": "mac", "node": "20"})),
        ("d", json!({"db": "pg"})),
    ] {
        written(&project, id, "passed", json!({ "variants": variants }));
    }

    let (_, run) = merge(
        &project,
        &["legs", "--expect=os=linux,mac", "--expect=node=20,22", "--expect=db=pg"],
        1,
    );

    assert_eq!(run.record["merged"]["missing"]["legs"], json!(["os=mac, node=22"]));
}

#[test]
fn the_highest_attempt_counts_and_earlier_failures_stay_visible() {
    let project = Project::empty();
    written(&project, "linux", "passed", job("linux", 1, 1));
    written(&project, "mac-first", "failed", job("mac", 2, 1));
    written(&project, "mac-again", "passed", job("mac", 2, 2));

    let (output, run) = merge(&project, &["legs"], 0);

    output.says("attempt 1 of os=mac failed").says("from 2 legs");
    assert!(run.id().starts_with("20270309-081502-a2-"));
    assert_eq!(run.record["ci"], json!({"commit": "c0ffee", "run": "7", "attempt": 2}));
    let failure = &run.record["merged"]["superseded"][0]["failures"][0];
    assert_eq!(run.file(&failure["log"]), "log of mac-first\n");

    written(&project, "mac-third", "failed", job("mac", 2, 3));
    merge(&project, &["legs"], 1);
}

#[test]
fn a_later_attempt_does_not_replace_a_run_of_other_tests() {
    let project = Project::empty();
    let mut lint = job("mac", 2, 1);
    lint["tests"] = json!([{"path": "lint", "status": "failed"}]);
    written(&project, "lint", "failed", lint);
    written(&project, "mac", "passed", job("mac", 2, 2));
    written(&project, "linux", "passed", job("linux", 1, 1));

    merge(&project, &["legs"], 1).0.says("lint (os=mac): failed");
}

#[test]
fn a_merge_job_that_downloads_its_own_old_artifact_learns_of_the_replaced_attempt() {
    let project = Project::empty();
    written(&project, "linux", "passed", job("linux", 1, 1));
    let first = written(&project, "mac-first", "failed", job("mac", 2, 1));
    let (_, old) = merge(&project, &["legs"], 1);
    copy_directory(&old.directory, &project.path("legs/old"));
    std::fs::remove_dir_all(project.path(&first)).unwrap();
    written(&project, "mac-again", "passed", job("mac", 2, 2));

    let (output, run) = merge(&project, &["legs"], 0);

    output.says("is ignored").says("from 2 legs");
    let failure = &run.record["merged"]["superseded"][0]["failures"][0];
    assert_eq!(run.file(&failure["log"]), "log of mac-first\n");
}

#[test]
fn ignoring_a_merge_never_hides_a_leg_that_only_it_holds() {
    let project = Project::empty();
    let linux = written(&project, "linux", "passed", json!({"variants": {"os": "linux"}}));
    written(&project, "mac", "failed", json!({"variants": {"os": "mac"}}));
    let (_, old) = merge(&project, &["legs"], 1);

    merge(&project, &[old.id(), &linux], 1).0.says("os=mac, which only the ignored");
}

#[test]
fn legs_of_different_commits_are_refused() {
    let project = Project::empty();
    written(&project, "linux", "passed", job("linux", 1, 1));
    let mut other = job("mac", 2, 1);
    other["ci"]["commit"] = json!("decade");
    written(&project, "mac", "passed", other);

    refused(&project, &["legs"]).says("different commits").says("c0ffee").says("decade");
}

#[test]
fn shards_with_different_testfile_digests_are_refused() {
    let project = Project::new(BUILD_THEN_TEST);
    let [first, _] = shards(&project, &[]);
    let [_, overridden] = shards(&project, &["-c", "env.MODE=other"]);
    let [_, other_plan] = shards(&project, &["-c", "env.MODE=other", "--only", "all/tests/a"]);

    for second in [overridden, other_plan] {
        refused(&project, &[&first, &second]).says("different Testfile digests");
    }
    let linux = shards::<2>(&project, &["--variant", "os=linux"]);
    let mac = shards::<2>(&project, &["--variant", "os=mac", "-c", "env.MODE=other"]);
    merge(&project, &[linux, mac].concat(), 0);
}

#[test]
fn the_merged_run_is_the_latest_until_another_run_starts() {
    let project = Project::new(
        "test: {name: all, parallel: [{name: a, command: 'false'}, {name: b, command: 'true'}]}",
    );
    let legs = [leg(&project, &["--shard", "1/2"], 1), leg(&project, &["--shard", "2/2"], 0)];
    let assert_latest = |id: &str| {
        project.testfile(&["explain", "--json"]).success().says(id);
        project
            .testfile(&["archive", "pack", "-o", &format!("{id}.tgz")])
            .success()
            .says(&format!("packed {id}"));
    };

    // The second merge finds the first one in the history.
    for _ in 0..2 {
        let (_, merged) = merge(&project, &legs, 1);
        assert_latest(merged.id());
        project.start(&["--failed", "--dry-run"]).success().says("a  (command)");
        assert_latest(&leg(&project, &["--only", "all/b"], 0));
    }
}

#[test]
fn archives_in_a_directory_are_legs() {
    let (project, merger) = (Project::new(BUILD_THEN_TEST), Project::empty());
    merger.write("downloads/job/coverage.zip", zip(&[("lcov.info".into(), vec![])].into()));
    for (id, name) in shards::<3>(&project, &[]).iter().zip(["a.tgz", "job/b.zip", "c.tar.gz"]) {
        let file = merger.path("downloads").join(name);
        project.testfile(&["archive", "pack", "--run", id, "-o"]).args(&[file]).success();
    }

    merge(&merger, &["downloads"], 0).0.says("from 3 legs");

    refused(merger.write("downloads/cut.tgz", ""), &["downloads"]).says("cut.tgz");
}

#[test]
fn the_same_runs_give_the_same_merge_and_others_never_overwrite_it() {
    let project = Project::empty();
    let [a, b, c] =
        ["a", "b", "c"].map(|id| written(&project, id, "passed", json!({"variants": {"leg": id}})));

    for legs in [[&a, &b], [&b, &a], [&a, &c], [&c, &a]] {
        merge(&project, &legs, 0);
    }
    merge(&project, &[&a, "--id-suffix", "nightly"], 0);

    let mut suffixes: Vec<_> = project.run_ids().iter().map(|id| id[25..].to_owned()).collect();
    suffixes.sort();
    assert_eq!(suffixes, ["merged", "merged", "nightly"]);
    refused(&project, &[&a, "--id-suffix", "../x"]).says("suffix");
}

#[test]
fn merges_at_the_same_time_each_get_their_run() {
    let project = Project::empty();
    let legs = ["a", "b", "c", "d"].map(|id| written(&project, id, "passed", json!({})));

    let running: Vec<_> =
        legs.iter().chain(&legs).map(|leg| project.testfile(&["merge", leg]).spawn()).collect();
    running.into_iter().for_each(|merge| drop(merge.exits(0)));

    let ids = project.run_ids();
    let mut logs: Vec<_> = ids.iter().map(|id| project.run(id).log("unit")).collect();
    logs.sort();
    assert_eq!(logs, ["log of a\n", "log of b\n", "log of c\n", "log of d\n"]);
    assert!(ids.iter().all(|id| project.run(id).id() == id));
}

#[test]
fn legs_that_drew_the_same_id_keep_their_own_logs() {
    let project = Project::empty();
    for os in ["linux", "mac"] {
        written(&project, os, "passed", json!({"id": "same", "variants": {"os": os}}));
    }

    let (_, run) = merge(&project, &["legs"], 0);

    let logs: Vec<_> = run.tests().iter().map(|test| run.file(&test["log"])).collect();
    assert_eq!(logs, ["log of linux\n", "log of mac\n"]);
}

#[test]
fn a_merged_run_can_be_merged_again() {
    let project = flat(&["a", "b"]);
    let ids = shards::<2>(&project, &["--variant", "os=linux", "-c", "test.setup.command=echo up"]);
    let (_, linux) = merge(&project, &ids, 0);
    let mac = leg(&project, &["--variant", "os=mac"], 0);

    let (_, run) = merge(&project, &[linux.id(), &mac, "--expect", "3"], 0);

    assert_eq!(run.record["merged"]["runs"].as_array().unwrap().len(), 2);
    assert_eq!(run.test("all/b")["origin"], ids[1]);
    let directory = format!("tests/{}/{}/", linux.id(), ids[0]);
    assert!(run.test("all")["log"].as_str().unwrap().starts_with(&directory));
    assert!(run.log("all").contains("up"));

    let (_, partial) = merge(&project, &ids[..1], 1);
    merge(&project, &[partial.id(), &mac], 1).0.says("shard 2/2 (os=linux)");
    refused(&project, &[partial.id(), &ids[1]]).says("is an incomplete merge");
}

#[test]
fn a_shard_variant_counts_as_an_index() {
    let project = Project::empty();
    let [first, _] = ["1", "2"].map(|index| {
        written(&project, index, "passed", json!({"variants": {"shard": format!("{index}/2")}}))
    });

    merge(&project, &["legs"], 0);
    merge(&project, &[first], 1).0.says("shard 2/2");
}

#[test]
fn references_that_dangle_or_leave_the_run_are_dropped() {
    let project = Project::empty();
    project.write("private.txt", "not of this run");
    let artifacts = json!(["../../private.txt", project.path("private.txt"), "tests/unit.log"]);
    let test = json!({"path": "unit", "status": "passed", "log": "tests/gone.log", "artifacts": artifacts});
    written(&project, "a", "passed", json!({"tests": [test]}));

    let (_, run) = merge(&project, &["legs"], 0);

    assert!(run.test("unit")["log"].is_null());
    assert_eq!(run.test("unit")["artifacts"], json!(["tests/a/unit.log"]));
}

#[test]
fn an_argument_that_yields_no_sound_run_is_an_error() {
    let project = Project::empty();
    let good = written(&project, "good", "passed", json!({}));
    project.write("empty/notes.txt", "").write("cut.tgz", "not an archive");
    project.write("broken/leg/run.yaml", "startedAt: [");
    let escaping = written(&project, "escaping", "passed", json!({"id": "../up"}));
    let shard = json!({"shard": {"index": 1, "total": 4_000_000_000_u32, "plan": "p"}});
    let huge = written(&project, "huge", "passed", shard);

    refused(&project, &[&good, "empty"]).says("no finished run in empty");
    project.write("downloads/killed/journal.jsonl", "");
    copy_directory(&project.path(&good), &project.path("downloads/good"));
    refused(&project, &["downloads"]).says("killed` is not finished");
    refused(&project, &[&good, "typo"]).says("no file or folder typo");
    refused(&project, &[&good, "cut.tgz"]).says("cannot read cut.tgz");
    refused(&project, &[&good, "broken"]).says("run.yaml");
    refused(&project, &[&escaping]).says("not a plain folder name");
    refused(&project, &[&huge]).says("shard 1/4000000000");
}

#[test]
#[ignore = "needs the format's public data"]
fn the_recorded_legs_merge_as_the_typescript_runner_merged_them() {
    let recorded = contract_data().join("recorded");
    let path = |name: &str| recorded.join(name).to_str().unwrap().to_owned();
    let theirs = Run::open(recorded.join("runs/20270104-175424-merged"));
    let legs = [path("runs/20270104-175424-0001"), path("testfile-run-20270104-175427-80b6.tgz")];
    let project = Project::empty();

    let (_, ours) = merge(&project, &legs, 1);

    let mut expected = theirs.record.clone();
    expected["id"] = json!(format!("20270104-175424-{}-merged", &ours.id()[16..24]));
    // They name the root for the whole suite, and drop what differs between the legs.
    expected["selected"] = json!([]);
    let listed = &mut expected["merged"]["runs"];
    listed[0]["env"] = json!({"SHOP": "corner"});
    listed[1]["env"] = json!({"SHOP": "market"});
    listed[1]["fromEnvironment"] = json!({
        "variables": ["PAUSE", "SCALES"],
        "overrides": [{"path": "env.SHOP", "from": "--config", "value": "market"}],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&ours.record[key], value, "{key}");
    }
    for log in ours.tests().iter().map(|test| &test["log"]).filter(|log| log.is_string()) {
        assert_eq!(ours.file(log), theirs.file(log));
    }
    let with_theirs = [&legs[..], &[path("runs/20270104-175424-merged")]].concat();
    assert_eq!(merge(&project, &with_theirs, 1).1.id(), ours.id());
    assert_eq!(merge(&project, &with_theirs[2..], 1).1.statuses(), theirs.statuses());
}

#[test]
#[ignore = "needs the format's public data"]
fn the_recorded_shards_merge() {
    let project = Project::empty();
    copy_directory(&contract_data().join("recorded/runs"), &project.path(".testfile/runs"));

    let (_, run) = merge(&project, &["20270104-175507", "20270104-175509"], 0);

    assert_eq!(junit_cases(&run).len(), 6);
}
