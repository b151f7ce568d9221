//! What may stand at the cursor, by the definitions of the commands and by the Testfile.

use clap::builder::StyledStr;
use clap::{Arg, Command, ValueHint};
use indexmap::IndexMap;

use crate::plan::suite::Suite;
use crate::run::load::LoadedSuite;

pub enum Answer {
    /// The shell knows best how to complete these.
    Files,
    /// Whole words, each with its description.
    Words(IndexMap<String, String>),
}

/// Where the words before the cursor have led.
struct Position<'a> {
    command: &'a Command,
    awaiting_value: Option<&'a Arg>,
    positionals: usize,
    project: &'a str,
}

/// `words` begin with the program's name.
pub fn complete(root: &Command, words: &[String], current: &str) -> Answer {
    let words = words.get(1..).unwrap_or_default();
    if words.iter().any(|word| word == "--") {
        return Answer::Files;
    }
    let has_command = match words.first() {
        Some(first) => root.find_subcommand(first).is_some(),
        None => !current.starts_with('-'),
    };
    let command = root.find_subcommand("start").filter(|_| !has_command).unwrap_or(root);
    let mut at = Position { command, awaiting_value: None, positionals: 0, project: "." };
    words.iter().for_each(|word| at.pass(word));

    let attached = current.split_once('=').and_then(|(flag, _)| Some((flag, at.long(flag)?)));
    if let Some(arg) = at.awaiting_value {
        at.values(arg, "", current)
    } else if let Some((flag, arg)) = attached {
        at.values(arg, &current[..=flag.len()], &current[flag.len() + 1..])
    } else if current.starts_with('-') {
        let flags = at.command.get_arguments().filter(|arg| !arg.is_hide_set());
        let flag = |arg: &Arg| Some((format!("--{}", arg.get_long()?), about(arg.get_help())));
        Answer::Words(fitting(flags.filter_map(flag), "", current))
    } else {
        let commands = at.command.get_subcommands().filter(|command| !command.is_hide_set());
        let named = |command: &Command| (command.get_name().to_owned(), about(command.get_about()));
        let commands = fitting(commands.filter(|_| at.positionals == 0).map(named), "", current);
        match at.positional() {
            Some(arg) if commands.is_empty() => at.values(arg, "", current),
            // The path of the `start` that goes without saying.
            None if commands.is_empty() && words.is_empty() => Answer::Files,
            _ => Answer::Words(commands),
        }
    }
}

impl<'a> Position<'a> {
    fn pass(&mut self, word: &'a str) {
        let takes_value = |arg: &&Arg| arg.get_action().takes_values();
        if self.awaiting_value.take().is_some() {
            return;
        }
        if word.starts_with("--") {
            self.awaiting_value = self.long(word).filter(takes_value);
        } else if let Some(letters) = word.strip_prefix('-') {
            let short = |c| self.command.get_arguments().find(|arg| arg.get_short() == Some(c));
            let mut letters = letters.chars();
            let first = letters.find_map(|letter| short(letter).filter(takes_value));
            self.awaiting_value = first.filter(|_| letters.next().is_none());
        } else if let Some(inner) = self.command.find_subcommand(word) {
            self.command = inner;
        } else {
            if self.positional().is_some_and(|arg| arg.get_id() == "path") {
                self.project = word;
            }
            self.positionals += 1;
        }
    }

    fn long(&self, word: &str) -> Option<&'a Arg> {
        let name = word.strip_prefix("--")?;
        self.command.get_arguments().find(|arg| arg.get_long() == Some(name))
    }

    fn positional(&self) -> Option<&'a Arg> {
        let all = || self.command.get_positionals().filter(|arg| !arg.is_last_set());
        let repeats = |arg: &&Arg| arg.get_num_args().is_some_and(|count| count.max_values() > 1);
        all().nth(self.positionals).or_else(|| all().last().filter(repeats))
    }

    /// `lead` is the part of the word that stays.
    fn values(&self, arg: &Arg, lead: &str, typed: &str) -> Answer {
        if arg.get_value_hint() == ValueHint::AnyPath {
            return Answer::Files;
        }
        let name = arg.get_long().unwrap_or(arg.get_id().as_str());
        let from_suite: fn(&Suite, &str) -> Vec<String> = match name {
            "only" | "log" => |suite, _| paths(suite),
            "test" if self.command.get_name() != "shell" => |suite, _| paths(suite),
            "test" | "filter-name" => paths_or_names,
            "filter-tags" => tag_lists,
            "filter-matrix" => |suite, _| matrix_pairs(suite),
            "filter" => |suite, typed| {
                [tag_lists(suite, ""), matrix_pairs(suite), paths_or_names(suite, typed)].concat()
            },
            _ => {
                let choices =
                    arg.get_possible_values().into_iter().filter(|one| !one.is_hide_set());
                let choices = choices.map(|one| (one.get_name().to_owned(), about(one.get_help())));
                return Answer::Words(fitting(choices, lead, typed));
            }
        };
        let loaded = LoadedSuite::from(self.project.as_ref(), &[]);
        let words = loaded.map_or_default(|loaded| from_suite(&loaded.suite, typed));
        Answer::Words(fitting(words.into_iter().map(|word| (word, String::new())), lead, typed))
    }
}

fn paths(suite: &Suite) -> Vec<String> {
    suite.nodes().iter().map(|node| node.path.clone()).collect()
}

fn paths_or_names(suite: &Suite, typed: &str) -> Vec<String> {
    if suite.nodes().iter().any(|node| node.path.starts_with(typed)) {
        return paths(suite);
    }
    suite.nodes().iter().map(|node| node.name.clone()).collect()
}

/// What is typed up to its last comma, and one more tag.
fn tag_lists(suite: &Suite, typed: &str) -> Vec<String> {
    let earlier = typed.trim_end_matches(|c| c != ',');
    let tags = suite.nodes().iter().flat_map(|node| &node.written.tags);
    let unused = tags.filter(|tag| !earlier.split(',').any(|used| used == *tag));
    unused.map(|tag| format!("{earlier}{tag}")).collect()
}

fn matrix_pairs(suite: &Suite) -> Vec<String> {
    let pairs = suite.nodes().iter().flat_map(|node| node.matrix.iter());
    pairs.map(|(key, value)| format!("{key}:{value}")).collect()
}

/// A word with a control character could not be typed, and would speak to the terminal.
fn fitting(
    words: impl Iterator<Item = (String, String)>,
    lead: &str,
    typed: &str,
) -> IndexMap<String, String> {
    let fit = words.filter(|(word, _)| word.starts_with(typed) && !word.contains(char::is_control));
    fit.map(|(word, about)| (format!("{lead}{word}"), about)).collect()
}

fn about(help: Option<&StyledStr>) -> String {
    help.map_or_default(StyledStr::to_string).lines().next().unwrap_or_default().to_owned()
}
