//! `docs/reference.md`, made of the definitions that `--help` is made of.

use clap::{Arg, ArgAction, Command};

const INTRODUCTION: &str = "\
# Commands and flags

<!-- Generated from the program; `TESTFILE_REWRITE=1 cargo test --test cli is_current` renews it. -->

Without a command, the arguments belong to `start`. `-h` and `-V` work after every command.
";

pub fn page(mut root: Command) -> String {
    root.build();
    let row = |command: &Command| {
        let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
        format!("| [`{name}`](#testfile-{name}) | {} |\n", cell(&about.to_string()))
    };
    let index: String = shown(&root).map(row).collect();
    let sections: String = shown(&root).map(|command| section(command, 2)).collect();
    format!("{INTRODUCTION}\n| Command | Does |\n|---|---|\n{index}{sections}")
}

fn shown(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|inner| !inner.is_hide_set() && inner.get_name() != "help")
}

fn section(command: &Command, level: usize) -> String {
    let usage = command.clone().render_usage().to_string();
    let usage: Vec<_> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default().to_string();
    let mut text = format!(
        "\n{} {}\n\n{}.\n\n```text\n{}\n```\n",
        "#".repeat(level),
        command.get_bin_name().unwrap_or_default(),
        about.trim_end_matches('.'),
        usage.join("\n"),
    );
    let is_own =
        |arg: &&Arg| !arg.is_hide_set() && !["help", "version"].contains(&arg.get_id().as_str());
    let rows: String = command.get_arguments().filter(is_own).map(row).collect();
    if !rows.is_empty() {
        text += &format!("\n| Argument | Meaning |\n|---|---|\n{rows}");
    }
    text + &shown(command).map(|inner| section(inner, level + 1)).collect::<String>()
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some());
    let short = short.map_or_default(|letter| format!("-{letter}, "));
    let mut notes = Vec::new();
    let mut note = |label: &str, values: Vec<String>| {
        if arg.get_action().takes_values() && !values.is_empty() {
            notes.push(format!("{label} `{}`", values.join("`, `")));
        }
    };
    let choices = arg.get_possible_values().into_iter().filter(|one| !one.is_hide_set());
    note("one of", choices.map(|one| one.get_name().to_owned()).collect());
    note("default", arg.get_default_values().iter().map(|one| one.display().to_string()).collect());
    note("or set", arg.get_env().iter().map(|name| name.display().to_string()).collect());
    if matches!(arg.get_action(), ArgAction::Append) && !arg.is_positional() {
        notes.push("repeatable".to_owned());
    }
    let mut meaning = arg.get_long_help().or(arg.get_help()).unwrap_or_default().to_string();
    if !notes.is_empty() {
        meaning += &format!(" ({})", notes.join("; "));
    }
    format!("| {} | {} |\n", cell(&format!("`{short}{arg}`")), cell(&meaning))
}

fn cell(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}
