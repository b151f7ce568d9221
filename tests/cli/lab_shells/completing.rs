//! Each line is completed with Tab and then run, so what counts is what the program receives.

use super::Terminal;
use crate::harness::Project;

const SUITE: &str = r#"
    test:
      name: all
      parallel:
        - {name: unit, tags: [quick], command: x}
        - {name: 'a $(touch owned) `touch owned`; touch owned', command: x}
        - {name: "b it's \"q\" \\ * ? [x] {a,b} !! ~ # & | < > %s", command: x}
        - {name: 'c:d=e ü’s', tags: [slow], command: x}
        - {name: db, matrix: {pg: [16, next]}, command: x}
    "#;

fn completes(shell: &str, load: &str) {
    let project = Project::new(SUITE);
    project.write_testfile("sub folder/Testfile", "test: {name: elsewhere, command: x}");
    let terminal = Terminal::open(&project, shell);
    terminal.until("a prompt", |screen| !screen.trim().is_empty());
    terminal.press(&format!("{load}; touch loaded\r"));
    project.wait_for("loaded");
    let is_powershell = shell.starts_with("pwsh");
    for (number, (keys, last_path)) in [
        ("--only all/u\t", "all/unit"),
        ("--only all/a\t", "all/a $(touch owned) `touch owned`; touch owned"),
        ("--only all/b\t", r#"all/b it's "q" \ * ? [x] {a,b} !! ~ # & | < > %s"#),
        ("--only=all/c\t", "all/c:d=e ü’s"),
        ("--only 'all/a $(t\t", "all/a $(touch owned) `touch owned`; touch owned"),
        ("--only \"all/a\t", "all/a $(touch owned) `touch owned`; touch owned"),
        ("--only all/db/db\\ \\(pg=n\t", "all/db/db (pg=next)"),
        ("--filter-ta\t qu\t", "all/unit"),
        ("-t quick,sl\t", "all/c:d=e ü’s"),
        ("-n db -m pg:1\t", "all/db/db (pg=16)"),
        // PowerShell leaves the cursor within its quotes, so Ctrl+E goes to the end.
        ("./sub\t\x05 --only el\t", "elsewhere"),
    ]
    .into_iter()
    .enumerate()
    {
        if is_powershell && keys.contains('\\') {
            continue;
        }
        let file = format!("{number}.json");
        terminal.press(&format!("testfile insp\t --json {file} {keys}\r"));
        terminal.until(&file, |_| project.has(&file) && project.read(&file).ends_with("}\n"));
        let found: serde_json::Value = serde_json::from_str(&project.read(&file)).unwrap();
        let last = found["tests"].as_array().unwrap().last().unwrap();
        assert_eq!(last["path"], last_path, "{keys:?}");
    }
    assert!(!project.has("owned"));
}

#[test]
#[ignore = "needs tmux and the shell"]
fn bash() {
    completes("bash", "eval \"$(testfile completion bash)\"");
}

#[test]
#[ignore = "needs tmux and the shell"]
fn zsh() {
    completes("zsh -f", "autoload compinit; compinit -u; eval \"$(testfile completion zsh)\"");
}

#[test]
#[ignore = "needs tmux and the shell"]
fn zsh_from_its_function_path() {
    let load = "testfile completion zsh > ~/_testfile; fpath+=(~); autoload compinit; compinit -u";
    completes("zsh -f", load);
}

#[test]
#[ignore = "needs tmux and the shell"]
fn fish() {
    completes("fish --no-config", "testfile completion fish | source");
}

#[test]
#[ignore = "needs tmux and the shell"]
fn powershell() {
    // An Enter that is typed while any program runs arrives as a line feed.
    let keys = "Set-PSReadLineKeyHandler -Chord Ctrl+j,Ctrl+Enter -Function AcceptLine";
    let load = "testfile completion powershell | Out-String | Invoke-Expression";
    completes(&format!("pwsh -NoLogo -NoExit -Command '{keys}'"), load);
}
