//! Declares the settings of `testfile ci` as flags.

use clap::{Arg, ArgAction, ArgMatches};

use crate::ci::settings::Shape::{self, List, Switch, Text};
use crate::ci::settings::{Flags, GENERAL, GITHUB, definitions};

impl clap::Args for Flags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |&(name, shape, help): &(&'static str, Shape, &'static str)| {
            let flag = Arg::new(name).long((name != "path").then_some(name)).help(help);
            match shape {
                Text(value) => flag.value_name(value),
                List(value) => flag.value_name(value).num_args(0..).action(ArgAction::Append),
                Switch(default) => flag
                    .value_name("BOOL")
                    .num_args(0..=1)
                    .default_missing_value("true")
                    .help(format!("{help} [default: {default}]")),
            }
        };
        command
            .args(GENERAL.iter().map(flag))
            .args(GITHUB.iter().map(|setting| flag(setting).help_heading("On GitHub")))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed = |name| Some((name, matches.get_many::<String>(name)?.cloned().collect()));
        Ok(Self(definitions().filter_map(|&(name, ..)| typed(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| self.0.extend(flags.0))
    }
}
