//! `tui` in tmux.

use std::io::{Seek, SeekFrom, Write};

use serde_json::json;

use super::{HOSTILE, record};
use crate::harness::{BINARY, Project, wait_until};
use crate::tmux::Tmux;

struct Terminal(Tmux);

impl Terminal {
    fn open(project: &Project, columns: u16, flags: &str) -> Self {
        let session = format!(
            "stty -g > before; sh -c 'echo $$ > pid; exec \"$TESTFILE\" tui --name shop {flags}'\n\
             code=$?; stty -g > after; echo \"left with $code\"; exec cat"
        );
        project.write("session", session);
        let terminal = Self(Tmux::new());
        let call = terminal.0.call(&["new-session", "-d", "-x", &columns.to_string(), "-y", "24"]);
        let call = call.args(&["-c"]).args(&[&project.root]).args(&["sh", "session"]);
        call.env("TESTFILE", BINARY).success();
        terminal.shows("q quit");
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        self.0.call(&shlex::split(arguments).unwrap()).success().stdout
    }

    fn keys(&self, keys: &str) -> &Self {
        self.tmux(&format!("send-keys {keys}"));
        self
    }

    /// Counted from 1.
    fn click(&self, column: u16, row: u16) -> &Self {
        self.keys(&format!("-l '\x1b[<0;{column};{row}M\x1b[<0;{column};{row}m'"))
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> &Self {
        self.0.await_screen("-p", what, holds);
        self
    }

    #[track_caller]
    fn shows(&self, text: &str) -> &Self {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    fn lacks(&self, text: &str) -> &Self {
        self.until(&format!("no {text}"), |screen| !screen.contains(text))
    }

    #[track_caller]
    fn has_in_row(&self, row: usize, text: &str) -> &Self {
        self.until(text, |screen| screen.lines().nth(row - 1).is_some_and(|it| it.contains(text)))
    }
}

fn with_log(name: &str, log: impl AsRef<[u8]>) -> Project {
    let project = Project::empty();
    let test = json!({"status": "failed", "error": format!("{name} broke"), "log": "log"});
    record(&project, 1, json!({name: test}), json!({"labels": {"by": name}}));
    project.write(".testfile/runs/r01/log", log);
    project
}

#[test]
#[ignore = "needs tmux"]
fn a_failure_is_opened_searched_and_copied_wide_and_narrow() {
    let project = Project::new(
        r#"
        services:
          db: {script: 'echo db is up; exec sleep 60', ready: {log: up}}
        test:
          name: all
          sequence:
            - {name: lint, command: 'true'}
            - name: unit
              script: |
                echo '<testsuite><testcase name="rounds"><failure message="1 is not 2"/></testcase></testsuite>' > "$TESTFILE_JUNIT"
                seq -f 'line %g' 500; echo "$(seq -s - 90)-tail"; exit 3
        "#,
    );
    project.start(&[]).failure();
    for columns in [130, 44] {
        let terminal = Terminal::open(&project, columns, "");
        terminal.has_in_row(3, "✗ failed").keys("Enter").shows("✗ rounds  1 is not 2");
        terminal.keys("Enter").shows("Failed cases");
        terminal.keys("Tab").shows("▌# exit code 3").shows("-tail");
        terminal.keys("w").lacks("-tail").keys("-N 40 Right").lacks("line 500").keys("w");
        terminal.keys("/ 'LINE 7' Enter").shows("▌line 7\n").keys("n").shows("▌line 70\n");
        terminal.keys("v j y").shows("copied 2 lines");
        assert_eq!(terminal.tmux("show-buffer"), "line 70\nline 71");
        terminal.keys("/ nowhere Enter").shows("not found");
        terminal.click(18, 2).shows("db is up");
        terminal.keys("Escape").shows("FAILED").keys("i").shows("exit code   1");
        terminal.keys("'?'").shows("Everywhere").keys("q").shows("left with 0");
    }
}

#[test]
#[ignore = "needs tmux"]
fn lists_are_filtered_and_sorted_and_keep_their_place() {
    let project = Project::empty();
    for minute in 0..12 {
        let status = ["passed", "failed"][minute as usize % 2];
        let more =
            json!({"durationMs": 900 + 100 * minute, "labels": {"pr": format!("n{minute}")}});
        record(&project, minute, json!({"wobbly": status, "steady": "passed"}), more);
    }
    project.write(".testfile/runs/torn/run.yaml", "[");
    let terminal = Terminal::open(&project, 120, "--view results");

    terminal.has_in_row(3, "flaky").keys("Enter").shows("tests › all/wobbly").has_in_row(3, "r11");
    terminal.keys("BSpace").lacks("› all/wobbly").keys("Tab").shows("skipped runs/torn");
    terminal.keys("/ 'pr=n1 failed 1.0s' Enter").has_in_row(3, "r01").lacks("r11");
    terminal.keys("Escape").shows("r11").keys("s s s s").shows("took↑").has_in_row(3, "r00");
    terminal.click(13, 2).shows("run↑").click(13, 2).shows("run↓").has_in_row(3, "r11");
    terminal.click(13, 5).click(13, 5).shows("runs › r09").keys("BSpace").lacks("› r09");
    record(&project, 30, json!({}), json!({}));
    terminal.has_in_row(3, "r30").keys("Enter").shows("runs › r09");
    for size in ["-x 3 -y 2", "-x 1 -y 1", "-x 60 -y 20"] {
        terminal.tmux(&format!("resize-window {size}"));
        terminal.keys("j");
    }
    terminal.shows("FAILED").keys("C-c").shows("left with 0");
}

#[test]
#[ignore = "needs tmux"]
fn a_run_is_followed_as_it_goes() {
    let project = Project::new(
        "test: {name: slow, command: 'echo first; until [ -e go ]; do sleep 0.05; done; echo second'}",
    );
    let terminal = Terminal::open(&project, 80, "");
    terminal.shows("No runs yet");
    let run = project.start(&[]).spawn();

    terminal.shows("● running").keys("Enter").shows("RUNNING").shows("│ first");
    terminal.keys("Enter").shows("▌first");
    project.write("go", "");

    terminal.shows("▌second").keys("Escape").shows("PASSED");
    run.exits(0);
}

#[test]
#[ignore = "needs tmux"]
fn names_and_logs_stay_text() {
    let project = with_log(HOSTILE, format!("{HOSTILE}\n\x1b]52;c;b3duZWQ=\x07\x1b[?1049lend\n"));
    let terminal = Terminal::open(&project, 120, "");
    let name = r"a\u{1b}[2J\u{1b}]0;owned\u{7}`<b>\u{9b}z";

    terminal.shows(name).keys("Enter").shows(&format!("{name} broke")).shows("│ end");
    terminal.keys("Enter").shows("summary").shows(name).keys("Tab").shows("a`<b>z\n▌end");

    assert!(!terminal.tmux("display -p '#{pane_title}'").contains("owned"));
    assert_eq!(terminal.tmux("list-buffers"), "");
    assert_eq!(terminal.tmux("display -p '#{alternate_on}'"), "1\n");
}

#[test]
#[ignore = "needs tmux"]
fn a_log_of_a_terabyte_opens_at_both_ends() {
    let project = with_log("big", "the start\n".repeat(20_000));
    let mut log = std::fs::File::options().write(true).open(project.path(".testfile/runs/r01/log"));
    // A hole, which takes no room, and far too long to read.
    log.as_mut().unwrap().seek(SeekFrom::Start(1 << 40)).unwrap();
    log.unwrap().write_all("\nthe end".repeat(20_000).as_bytes()).unwrap();
    let terminal = Terminal::open(&project, 80, "");

    terminal.keys("Enter").shows("│ the end").keys("Enter").shows("summary").keys("Tab");
    terminal.shows("▌the end").keys("g").shows("▌the start");
    terminal.keys("/ nowhere Enter").shows("searching 0%").keys("Escape").lacks("searching");
}

#[test]
#[ignore = "needs tmux"]
fn the_terminal_is_given_back_however_it_ends() {
    for ending in ["q", "TERM", "INT", "QUIT"] {
        let project = with_log("a", "");
        let terminal = Terminal::open(&project, 80, "");
        let modes =
            || terminal.tmux("display -p '#{alternate_on} #{mouse_any_flag} #{cursor_flag}'");
        assert_eq!(modes(), "1 1 0\n");

        match ending {
            "q" => _ = terminal.keys("q"),
            signal => _ = project.sh(&format!("kill -{signal} $(cat pid)")),
        }

        terminal.shows("left with 0");
        assert_eq!((modes(), project.read("after")), ("0 0 1\n".into(), project.read("before")));
    }
}

#[test]
#[ignore = "needs tmux"]
fn it_ends_with_its_terminal() {
    let project = with_log("a", "");
    drop(Terminal::open(&project, 80, ""));
    let state = || project.sh("cat /proc/$(cat pid)/stat 2>/dev/null || echo ' Z '");
    wait_until("the end of the process", || state().contains(" Z "));
}
