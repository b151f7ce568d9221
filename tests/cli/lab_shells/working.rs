//! Keys and job control in `testfile shell` and `--watch`.

use super::Terminal;
use crate::endings::is_running;
use crate::harness::{Project, wait_until};

const SUITE: &str = "
    services:
      db: {command: 'echo $$ > .testfile/db; echo up; exec sleep 600', ready: {log: up}}
    test:
      name: t
      teardown: {command: touch .testfile/cleaned}
      command: test ! -f slow || { echo busy; sleep 600; }
    ";
const DB: &str = ".testfile/db";
const SLEEP: &str = "sh -c 'echo $$ > job; echo asleep$((1 + 1)); exec sleep 600'";

fn in_bash(project: &Project, line: &str) -> Terminal {
    let terminal = Terminal::open(project, "bash");
    terminal.ends_with("[outer]").press(line);
    terminal
}

/// As `ps` shows it, for the process whose id is in `file`.
fn is_in_state(project: &Project, file: &str, state: char) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", project.read(file).trim()));
    stat.unwrap().contains(&format!(") {state} "))
}

/// A job is given the terminal before it is woken.
fn resume<'a>(terminal: &'a Terminal, project: &Project) -> &'a Terminal {
    terminal.press("fg\r").until("the job to wake", |_| !is_in_state(project, "job", 'T'))
}

fn await_reading(terminal: &Terminal, project: &Project) {
    terminal.until("the shell to wait for a key", |_| is_in_state(project, "shell", 'S'));
}

/// Bash puts off a Ctrl+C that comes while it draws a line, and then swallows the next letter.
fn cancel_a_line(terminal: &Terminal, project: &Project) {
    terminal.press("echo $$ > shell; echo saved$?\r").shows("saved0\n[t]");
    terminal.press("typo").ends_with("[t] typo");
    await_reading(terminal, project);
    terminal.press("\x03").ends_with("[t]");
}

#[test]
#[ignore = "needs tmux"]
fn keys_in_a_shell_reach_only_its_jobs() {
    let project = Project::new(SUITE);
    let terminal = in_bash(&project, "testfile shell t; echo code $?\r");
    terminal.shows("the test runs: test ! -f slow").ends_with("[t]");

    terminal.press(&format!("{SLEEP}\r")).ends_with("asleep2").press("\x1a").shows("Stopped");
    resume(&terminal, &project).press("\x03").ends_with("[t]");
    cancel_a_line(&terminal, &project);
    terminal.press("tput cols; sleep 600 & echo $! > job\r").shows("\n200");
    project.wait_for("job");
    assert!(is_running(&project, DB) && !project.has(".testfile/cleaned"));

    terminal.ends_with("[t]").press("exit 7\r").shows("code 7");
    assert!(project.has(".testfile/cleaned"));
    assert!(!is_running(&project, DB) && !is_running(&project, "job"));
}

#[test]
#[ignore = "needs tmux"]
fn a_command_can_be_suspended_and_interrupted() {
    let project = Project::new(SUITE);
    let terminal = in_bash(&project, &format!("testfile shell t -- {SLEEP}\r"));
    terminal.ends_with("asleep2").press("\x1a").shows("Stopped").ends_with("[outer]");
    resume(&terminal, &project).press("\x03").ends_with("[outer]");
    terminal.press("echo code $?\r").shows("code 130");
    assert!(project.has(".testfile/cleaned") && !is_running(&project, DB));
}

#[test]
#[ignore = "needs tmux"]
fn a_shell_outlives_its_service_but_not_the_runner_or_the_terminal() {
    for ending in ["kill $runner", "kill -9 $runner", "kill -9 $shell", "close"] {
        let project = Project::new(SUITE);
        let terminal = in_bash(&project, "testfile shell t\r");
        terminal.ends_with("[t]").press("echo $PPID > runner; echo $$ > shell; ");
        terminal.press("sleep 600 & echo $! > job; echo on$?\r").shows("on0\n[t]");
        if ending == "close" {
            terminal.press("kill $(cat .testfile/db)\r").shows("service db died");
            terminal.press("echo still$?\r").shows("still0").0.call(&["kill-server"]).success();
        } else {
            // From outside: a busy shell without a parent fights the outer one for the terminal.
            await_reading(&terminal, &project);
            project.sh(&format!("runner=$(cat runner) shell=$(cat shell); {ending}"));
            terminal.ends_with("[outer]");
        }
        wait_until(ending, || ![DB, "shell", "job"].iter().any(|pid| is_running(&project, pid)));
        if ending != "kill -9 $runner" {
            project.wait_for(".testfile/cleaned");
        }
        if ending != "close" {
            terminal.press("echo usable$((1 + 1))\r").shows("usable2");
        }
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_watch_runs_on_enter_and_on_a_save_and_ctrl_c_leaves_nothing() {
    let project = Project::new(SUITE);
    let terminal = in_bash(&project, "testfile -w; echo code $?\r");
    terminal.ends_with("Ctrl+C quits)").press("\r").shows("running again");
    terminal.ends_with("Ctrl+C quits)");

    project.write("slow", "");
    terminal.shows("slow changed").shows("[t] busy").press("\x03").shows("code 130");

    assert!(!is_running(&project, DB));
    assert_eq!(project.run_ids().len(), 3);
}
