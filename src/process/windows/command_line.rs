//! Gets code to a shell unchanged. A program is given one line of text, which it cuts into
//! arguments by rules of its own, and those of Git's shells and of `cmd` are not the usual ones.

use std::io;
use std::path::Path;

use tokio::process::Command;

const POSIX_SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"];
/// Git's shells silently cut an argument short at about 8,000 characters.
const MAX_ARGUMENT_LEN: usize = 4000;

/// To be called once the environment is set.
pub fn add_arguments(command: &mut Command, name: &str, arguments: &[String]) -> io::Result<()> {
    let program = Path::new(name).file_stem().unwrap_or_default();
    let is = |known: &str| program.eq_ignore_ascii_case(known);
    match arguments {
        [options @ .., flag, code] if flag == "-c" && is("cmd") => {
            return add_for_cmd(command, options, code.trim());
        }
        [options @ .., flag, code]
            if flag == "-c" && POSIX_SHELLS.into_iter().any(is) && !arrives_whole(code) =>
        {
            // Not other quoting: behind a wrapper, nobody can tell whose rules this shell follows.
            let evaluate = r#"eval "unset TESTFILE_CODE; ${TESTFILE_CODE?}""#;
            command.env("TESTFILE_CODE", code).args(options).args(["-c", evaluate])
        }
        _ => command.args(arguments),
    };
    Ok(())
}

/// Only an argument with a blank is quoted; Git's shells would cut another at its line ends.
/// They halve backslashes, and unescape nothing after a drive letter.
fn arrives_whole(code: &str) -> bool {
    let has_drive = code.as_bytes().get(1) == Some(&b':');
    code.contains(' ')
        && code.is_ascii()
        && code.len() <= MAX_ARGUMENT_LEN
        && !code.contains('\\')
        && !has_drive
}

/// `cmd` ignores `-c` and every line but the first, and reports success all the same.
fn add_for_cmd(command: &mut Command, options: &[String], code: &str) -> io::Result<()> {
    if code.contains('\n') {
        return Err(io::Error::other("it runs only one line; join them with `&&`"));
    }
    let options = options.iter().filter(|option| !option.eq_ignore_ascii_case("/c"));
    command.args(options).raw_arg(format!("/d /s /c \"{code}\""));
    Ok(())
}
