//! Names, and tests made by `matrix`, `foreach` and `include`.

use crate::harness::Project;

fn paths(project: &Project) -> Vec<String> {
    let listing = project.testfile(&["inspect", "--json"]).success().json();
    listing["tests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|test| test["path"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn names_are_derived_and_paths_are_unique() {
    let project = Project::new(
        "
        test:
          sequence:
            - command: echo 0123456789 0123456789 0123456789 0123456789
            - script: a
            - {name: '', script: b}
            - {name: 'script #2', command: c}
            - {name: api/v2, command: d}
            - {name: api, parallel: [{name: v2, command: e}]}
        ",
    );
    let names = [
        "echo 0123456789 0123456789 0123456789...",
        "script",
        "script #2",
        "script #2 #2",
        "api/v2",
        "api",
        "api/v2 #2",
    ];
    assert_eq!(paths(&project)[1..], names.map(|name| format!("sequence/{name}")));
}

#[test]
fn a_leaf_whose_name_begins_another_is_still_a_leaf() {
    let project = Project::new(
        "test: {name: t, parallel: [{name: api, command: true}, {name: api/v2, command: true}]}",
    );
    project.start(&["--reporter", "junit"]).success().says("tests=\"2\"").says("2 passed");
}

#[test]
fn a_matrix_excludes_includes_and_is_inherited() {
    let project = Project::new(
        "
        test:
          name: m
          matrix: {os: [a, b], n: [1, 2], exclude: [{os: b, n: '1'}], include: [{n: 9, os: z}]}
          sequence:
            - name: i
              matrix: {n: [x]}
              command: echo ${{ matrix.os }}$TESTFILE_MATRIX_N
        ",
    );
    project.start(&[]).success();
    let run = project.last_run();
    let leaves = ["os=a, n=1", "os=a, n=2", "os=b, n=2", "n=9, os=z"]
        .map(|values| format!("m/m ({values})/i/i (n=x)"));
    assert_eq!(
        run.paths().into_iter().filter(|path| path.ends_with("x)")).collect::<Vec<_>>(),
        leaves
    );
    assert_eq!(run.log(&leaves[3]), "zx\n");
}

#[test]
fn a_matrix_without_instances_passes() {
    let project =
        Project::new("test: {name: m, matrix: {a: [1], exclude: [{a: 1}]}, command: false}");
    project.start(&[]).success();
    assert_eq!(project.last_run().statuses(), "m=passed");
}

#[test]
fn foreach_copies_its_template_per_match_in_one_order() {
    let project = Project::new(
        "
        test:
          foreach: {glob: ./p/*, ignore: ['**/old*']}
          template:
            workdir: ${{ each.path }}
            env: {'IN_${{ each.name }}': '${{ each.dir }}'}
            command: echo $IN_${{ each.name }}; ls
        ",
    );
    for file in ["p/b/x", "p/C/y", "p/a/x", "p/older/x", "p/.hidden/x", "p/file"] {
        project.write(file, "");
    }
    project.start(&[]).success();
    let run = project.last_run();
    assert_eq!(run.paths(), ["./p/*", "./p/*/a", "./p/*/b", "./p/*/C"]);
    assert_eq!(run.log("./p/*/C"), "p\ny\n");

    project.write_testfile("Testfile", "test: {name: t, foreach: {glob: 'p/{file,a/*}', file: true, folder: false}, template: {command: a}}");
    assert_eq!(paths(&project), ["t", "t/x", "t/file"]);
    project.write_testfile(
        "Testfile",
        "test: {foreach: p/*, template: {command: '${{ each.stem }}'}}",
    );
    project.start(&[]).failure().says("`each.stem` does not exist");
}

#[test]
fn an_included_file_runs_in_its_directory_under_the_includer() {
    let project = Project::new(
        "
        ports: {web: random}
        test:
          name: all
          sequence:
            - {include: a, env: {WHO: outer}, maxParallel: 1}
            - {include: '*/Testfile', env: {WHO: many}, maxParallel: 1}
        ",
    );
    let inner = "ports: {web: random, db: 5}\nenv: {WHO: inner, OWN: own}\ntest: {name: t, command: 'echo $WHO $OWN ${{ ports.db }}; ls *.txt'}";
    project.write_testfile("a/Testfile", inner).write("a/a.txt", "");
    project.write_testfile("b/Testfile", &format!("name: bee\n{inner}")).write("b/b.txt", "");
    project.start(&[]).success();

    let run = project.last_run();
    assert_eq!(run.log("all/a/Testfile/t"), "outer own 5\na.txt\n");
    assert_eq!(run.log("all/*/Testfile/bee/t"), "many own 5\nb.txt\n");
    assert_eq!(run.record["ports"]["db"], 5);

    project.write_testfile("b/Testfile", "ports: {web: 80}\ntest: {command: a}");
    project.start(&[]).failure().says("the port `web` is declared differently");
    project.write_testfile("b/Testfile", "test: {comand: a}");
    project.start(&[]).failure().says("Testfile:2:8").says("comand");
}

fn artifacts_of(patterns: &str, prepare: &str) -> Vec<String> {
    let project = Project::new(&format!(
        "test: {{name: t, workdir: w, command: true, artifacts: {patterns}}}"
    ));
    for file in ["w/a.txt", "w/.b.txt", "w/out/c.txt", "w/out/.d", "w/out/old/e.txt", "up.txt"] {
        project.write(file, "");
    }
    project.sh(prepare);
    project.start(&[]).success();
    let run = project.last_run();
    let references = run.test("t")["artifacts"].as_array().into_iter().flatten();
    references
        .map(|reference| {
            reference.as_str().unwrap().strip_prefix("artifacts/t-0/").unwrap().to_owned()
        })
        .collect()
}

#[test]
fn globs_know_dot_names_negation_named_directories_and_parents() {
    assert_eq!(artifacts_of("['*']", ""), ["a.txt"]);
    assert_eq!(artifacts_of("['.*', '[!b].t?t']", ""), [".b.txt", "a.txt"]);
    assert_eq!(artifacts_of("['**/*.txt', a.txt, '!out/old/**']", ""), ["a.txt", "out/c.txt"]);
    assert_eq!(artifacts_of("[out, '!**/old']", ""), ["out/.d", "out/c.txt"]);
    assert_eq!(artifacts_of("['../*.txt', missing]", ""), ["__/up.txt"]);
}

#[cfg(unix)]
#[test]
fn linked_directories_are_entered_only_by_name() {
    let links =
        "ln -s out/old w/link; ln -s .. w/out/loop; ln -s nowhere w/broken.txt; mkfifo w/pipe.txt";
    assert_eq!(artifacts_of("['**/*.txt']", links), ["a.txt", "out/c.txt", "out/old/e.txt"]);
    assert_eq!(artifacts_of("['link/*']", links), ["link/e.txt"]);
}
