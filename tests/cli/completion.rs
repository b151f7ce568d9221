//! What the completion scripts are told. `lab_shells` presses Tab in the shells themselves.

use crate::harness::Project;

const SUITE: &str = r#"
    test:
      name: all
      tags: [fast]
      parallel:
        - {name: unit, tags: [full], command: x}
        - {name: "it's $(bad)", command: x}
        - {name: "two\nlines", command: x}
        - {name: db, matrix: {pg: [16, 17]}, command: x}
    "#;

/// The answer's lines, without descriptions.
fn ask(project: &Project, arguments: &[&str]) -> String {
    let answer = project.testfile(&["__complete"]).args(arguments).success().stdout;
    answer.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join("|")
}

#[test]
fn commands_flags_and_their_values_are_offered() {
    let project = Project::new(SUITE);
    project.write_testfile("other/Testfile", "test: {name: elsewhere, command: x}");
    project.write("broken/Testfile", "[");
    for (line, expected) in [
        ("sta", "words|start"),
        ("__", "files"),
        ("./ot", "files"),
        ("--wat", "words|--watch"),
        ("archive p", "words|pack"),
        ("completion z", "words|zsh"),
        ("start --engine d", "words|docker"),
        ("start --reporter=ju", "words|--reporter=junit"),
        ("start --output ", "files"),
        ("start --max-parallel ", "words"),
        ("start -v ", "files"),
        ("-t ", "words|fast|full"),
        ("start -vt fast,", "words|fast,full"),
        ("inspect -m pg", "words|pg:16|pg:17"),
        ("start -f fu", "words|full"),
        ("start -n un", "words|unit"),
        ("start --only all/t", "words"),
        ("start --only all/i", "words|all/it's $(bad)"),
        ("start -t fast other --only ", "words|elsewhere"),
        ("start broken --only ", "words"),
        ("shell -v all/u", "words|all/unit"),
        ("shell unit ", "files"),
        ("shell unit -- -", "files"),
    ] {
        let mut words: Vec<_> = line.split(' ').collect();
        let current = format!("--current={}", words.pop().unwrap());
        let arguments = [&[current.as_str(), "--", "testfile"], words.as_slice()].concat();
        assert_eq!(ask(&project, &arguments), expected, "{line}");
    }
}

#[test]
fn bash_gets_the_end_of_each_word_in_the_quoting_that_is_open() {
    let project = Project::new(SUITE);
    for (line, replaced, expected) in [
        ("shell all/i", "all/i", r"words|all/it\'s\ \$\(bad\)"),
        (r"shell all/it\'s\ ", r"all/it\'s\ ", r"words|all/it\'s\ \$\(bad\)"),
        ("shell \"all/i", "all/i", r"words|all/it's \$(bad)"),
        ("shell 'all/i", "all/i", "words"),
        ("--only=all/u", "all/u", "words|all/unit"),
        ("-m pg:", "", "words|16|17"),
    ] {
        let arguments = [format!("--current={replaced}"), format!("--line=testfile {line}")];
        assert_eq!(ask(&project, &[&arguments[0], &arguments[1]]), expected, "{line}");
    }
}

#[test]
fn each_shell_has_a_script() {
    let project = Project::empty();
    for shell in ["bash", "zsh", "fish", "powershell", "pwsh"] {
        project.testfile(&["completion", shell]).success().says("__complete");
    }
    project.testfile(&["completion", "csh"]).failure().says("bash, zsh, fish, powershell");
}
