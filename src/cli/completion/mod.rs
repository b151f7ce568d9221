//! `testfile completion`: a small script for each shell, which asks this program at every Tab.

mod bash;
mod candidates;

use anyhow::Result;
use candidates::Answer;

use crate::view::output;

pub const QUERY_COMMAND: &str = "__complete";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell that will load the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    #[value(alias = "pwsh")]
    Powershell,
}

#[derive(Debug, clap::Args)]
pub struct Query {
    /// The word at the cursor, as far as it is typed
    #[arg(long)]
    current: String,
    /// From bash, in place of the words: the line up to the cursor, with its quotes
    #[arg(long)]
    line: Option<String>,
    /// Those before the current one, without their quotes, starting with this program
    #[arg(last = true)]
    words: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    output::print(match args.shell {
        Shell::Bash => include_str!("testfile.bash"),
        Shell::Zsh => include_str!("testfile.zsh"),
        Shell::Fish => include_str!("testfile.fish"),
        Shell::Powershell => include_str!("testfile.ps1"),
    })
}

/// Prints `files`, or `words` and then one on each line, with any description after a tab.
pub fn answer(query: &Query, mut root: clap::Command) -> Result<()> {
    root.build();
    let answer = match &query.line {
        Some(line) => bash::complete(&root, line, &query.current),
        None => candidates::complete(&root, &query.words, &query.current),
    };
    let Answer::Words(words) = answer else { return output::print("files\n") };
    let lines = words.iter().map(|(word, about)| match about.as_str() {
        "" => format!("{word}\n"),
        about => format!("{word}\t{about}\n"),
    });
    output::print(&format!("words\n{}", lines.collect::<String>()))
}
