//! Small files that stand for a great deal of work. Each is refused by name, or takes little.
//! Nothing is timed: at these sizes, a quadratic or exponential way would take minutes or hours.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::json;

use crate::harness::{Call, Project};
use crate::properties::seeded;
use crate::results::record;

/// Files `f0` to `f<last>`, each of which includes the next `times` times.
fn chain(root: &str, last: usize, times: usize, end: &str) -> Project {
    let project = Project::new(root);
    for n in 0..last {
        let includes = format!("{{include: f{}}}, ", n + 1).repeat(times);
        project.write_testfile(&format!("f{n}"), &format!("test: {{parallel: [{includes}]}}"));
    }
    project.write_testfile(&format!("f{last}"), end);
    project
}

const LEAF: &str = "test: {command: a}";

fn validate(project: &Project) -> Call {
    project.testfile(&["validate"])
}

#[test]
fn includes_that_multiply_are_refused_without_reading_a_file_for_each_use() {
    let commented = format!("{LEAF}\n{}", "#\n".repeat(100_000));
    validate(&chain("test: {include: f0}", 25, 2, LEAF)).failure().says("100000 tests");
    validate(&chain("test: {include: f0}", 8, 10, &commented)).failure().says("past the limit");
}

#[test]
fn a_nested_foreach_is_refused_without_a_walk_for_each_copy() {
    let (open, close) = ("{foreach: 'd/*', template: ".repeat(6), "}".repeat(6));
    let project = Project::new(&format!("test: {open}{{command: a}}{close}"));
    (0..10).for_each(|n| _ = project.write(&format!("d/{n}/file"), ""));
    (0..500).for_each(|n| _ = project.write(&format!("d/file{n}"), ""));
    validate(&project).failure().says("100000 tests");
}

#[test]
fn an_included_file_counts_with_its_aliases_written_out() {
    let aliased = format!("x-a: &a {}\nx-b: [{}]\n{LEAF}", "x".repeat(1000), "*a,".repeat(5000));
    validate(&chain("test: {include: f0}", 2, 10, &aliased)).failure().says("256 MiB");
}

#[test]
fn a_file_that_is_included_again_further_down_meets_the_limits_there() {
    let twice = |levels: usize, second: &str| {
        let (open, close) = ("{sequence: [".repeat(levels), "]}".repeat(levels));
        let root =
            format!("test: {{parallel: [{{include: f2}}, {open}{{include: {second}}}{close}]}}");
        chain(&root, 32, 1, LEAF)
    };
    validate(&twice(37, "f2")).success().says("2 tests");
    validate(&twice(38, "f2")).failure().says("100 levels");
    validate(&twice(0, "f1")).success();
    validate(&twice(0, "f0")).failure().says("32 files");
}

#[cfg(unix)]
#[test]
fn the_digest_is_the_same_whether_a_file_is_included_again_or_a_copy_of_it() {
    let digest = |b: &str| {
        let project = Project::new("test: {parallel: [{include: a/x}, {include: b/x}]}");
        let inner = "test: {include: y}";
        project.write_testfile("a/x", inner).write_testfile("a/y", LEAF).sh(b);
        testfile::document::load(&project.path("Testfile"), &[]).unwrap().digest
    };
    assert_eq!(digest("ln -s a b"), digest("cp -R a b"));
}

#[test]
fn a_condition_is_read_once_however_deep_it_is() {
    let nested = |depth: usize, inner: &str| {
        let (open, close) = ("(".repeat(depth), ")".repeat(depth));
        Project::new(&format!("test: {{name: t, command: exit 1, if: '{open}{inner}{close}'}}"))
    };
    nested(100, "a == b").start(&[]).success().says("skipped");
    validate(&nested(101, "x")).failure().says("100 levels");
    validate(&nested(300_000, "x")).failure().says("100 levels");
}

#[test]
fn a_variable_that_doubles_at_each_level_is_refused() {
    let level = "{name: g, env: {A: '${{ env.A }}${{ env.A }}'}, sequence: [".repeat(60);
    let tests = format!("{level}{{command: 'true'}}{}", "]}".repeat(60));
    let project = Project::new(&format!("env: {{A: x}}\ntest: {tests}"));
    project.start(&[]).failure().says("env A: its templates expand past the limit of 16 MiB");
}

#[test]
fn thousands_of_excludes_are_no_burden() {
    let values: Vec<_> = (0..1000).collect();
    let rows = (1..1000).map(|a| json!({"a": a}));
    let cells = (0..10_000).map(|n| json!({"a": n / 500, "b": n % 500}));
    let matrix = json!({"a": values, "b": values, "exclude": Vec::from_iter(cells.chain(rows))});
    let inner = json!({"command": "a", "matrix": matrix});
    let test = json!({"matrix": {"outer": values[..20]}, "sequence": [inner]});
    validate(&Project::new(&format!("test: {test}"))).success().says("10000 tests");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_combination_is_kept_unless_an_exclude_agrees_in_every_key(
        (a, b) in (vec(0..3, 1..4), vec(0..3, 1..4)),
        exclude in vec(btree_map("[abc]", 0..4, 1..3), 0..4),
    ) {
        let matrix = json!({"a": a, "b": b, "exclude": exclude});
        let project = Project::new(&format!("test: {{command: x, matrix: {matrix}}}"));
        let document = testfile::document::load(&project.path("Testfile"), &[]).unwrap();
        let found = testfile::plan::matrix::combinations(document.test.matrix.as_ref().unwrap());
        let found: Vec<_> = found.iter().map(|values| format!("{} {}", values["a"], values["b"])).collect();

        let pairs = a.iter().flat_map(|a| b.iter().map(move |b| (a, b)));
        let kept = pairs.filter(|&(a, b)| {
            !exclude.iter().any(|entry| entry.iter().all(|(key, value)| [("a", a), ("b", b)].contains(&(key, value))))
        });
        prop_assert_eq!(found, kept.map(|(a, b)| format!("{a} {b}")).collect::<Vec<_>>());
    }
}

#[test]
fn aliases_in_a_record_may_add_only_so_much() {
    let doubling = (1..40).map(|n| format!("x{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let repeating = format!("x0: &a0 {}\nx1: [{}]", "x".repeat(10_000), "*a0,".repeat(1000));
    for bomb in [format!("x0: &a0 [x]\n{}", doubling.collect::<String>()), repeating] {
        let project = Project::empty();
        let head = "id: r\nstartedAt: 2027-01-01T00:00:00.000Z\nstatus: passed\ntests: []\n";
        project.write(".testfile/runs/r/run.yaml", format!("{head}{bomb}"));
        project.testfile(&["inspect", "run", "r"]).failure().says("aliases expand past the limit");
    }
}

#[test]
fn a_recorded_path_may_be_all_slashes() {
    let project = Project::new("test: {name: all, sequence: [{name: b, command: 'true'}]}");
    let slashes = "a/".repeat(200_000);
    let split = json!({"test": "all/b", "files": [slashes]});
    record(
        &project,
        1,
        json!({&slashes: "failed", "b": {"status": "failed", "split": split}}),
        json!({}),
    );
    project.testfile(&["runs"]).success().says("2 failed");
    project.start(&["--failed"]).success().says("1 passed");
}
