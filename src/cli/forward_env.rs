//! Parses the value of `--forward-env`.

use std::ffi::OsStr;

use clap::builder::{StringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, Command, Error};

use crate::secrets::source::redact_argument;

/// Rejects `NAME=VALUE`. With a parser function, clap would quote the value in the error.
#[derive(Clone)]
pub struct PatternParser;

impl TypedValueParser for PatternParser {
    type Value = String;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<String, Error> {
        let pattern = StringValueParser::new().parse_ref(command, arg, value)?;
        if !pattern.contains('=') {
            return Ok(pattern);
        }
        let message = format!(
            "--forward-env `{}`: expected a name without `=VALUE`; set the variable in the environment",
            redact_argument(&pattern)
        );
        Err(command.clone().error(ErrorKind::ValueValidation, message))
    }
}
