//! What commands print: text, JSON, warnings and errors.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use annotate_snippets::Renderer;
use anyhow::{Context, Result};

use crate::document::LoadError;
use crate::env::Env;
use crate::fs::atomic_file::AtomicFile;
use crate::secrets::registry::SecretRegistry;
use crate::terminal::std_stream::StdStream;
use crate::terminal::style::{BAD, NOTABLE};

/// Leaves an earlier file as it is until the new one is whole.
pub fn replace_file(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let earlier = path.symlink_metadata().ok();
    // A rename would replace a pipe, a device or a link such as /dev/stdout.
    if earlier.as_ref().is_some_and(|found| !found.is_file()) {
        return write(&open_in_place(path)?);
    }
    let draft = AtomicFile::beside(path)?;
    if let Some(earlier) = earlier {
        // Some file systems have no permissions to keep.
        let _ = draft.file().set_permissions(earlier.permissions());
    }
    write(draft.file())?;
    Ok(draft.replace(path)?)
}

/// As `replace_file`, making the file's folder if need be.
pub fn save_text(path: &Path, text: &str) -> Result<()> {
    let save = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        replace_file(path, |mut file| Ok(file.write_all(text.as_bytes())?))
    };
    save().with_context(|| format!("cannot write {}", path.display()))
}

pub fn stream_to_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(open_in_place(path)?);
    write(&mut out)?;
    Ok(out.flush()?)
}

/// True for names of an open descriptor, such as /dev/stdout, whose target the caller chose.
pub fn is_descriptor_path(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|prefix| path.starts_with(prefix))
}

/// Truncating /dev/stdout would erase the file that stdout is appended to.
fn open_in_place(path: &Path) -> io::Result<File> {
    if is_descriptor_path(path) {
        File::options().append(true).open(path)
    } else {
        File::create(path)
    }
}

/// As `print`, piece by piece.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    match stream_to_stdout(write) {
        Ok(written) => written,
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error).context("cannot write to stdout"),
    }
}

/// The outer error is stdout's, the inner one that of `write` itself.
pub fn stream_to_stdout(
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> io::Result<Result<()>> {
    struct Pieces(StdStream);
    impl Write for Pieces {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes);
            if self.0.has_failed() { Ok(0) } else { Ok(bytes.len()) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut out = BufWriter::with_capacity(128 << 10, Pieces(StdStream::stdout()));
    let written = write(&mut out).and_then(|()| Ok(out.flush()?));
    out.into_parts().0.0.into_result().map(|()| written)
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    stream(|out| Ok(out.write_all(text.as_bytes())?))
}

pub fn say(text: &str) {
    StdStream::stderr().write(format!("{text}\n").as_bytes());
}

pub fn warn(text: &str) {
    say(&format!("{} {text}", StdStream::stderr().palette().paint(NOTABLE.bold(), "warning:")));
}

pub fn report_error(error: &anyhow::Error) {
    let palette = StdStream::stderr().palette();
    let message = match error.downcast_ref::<LoadError>() {
        Some(error) => {
            error.render(&if palette.is_coloured { Renderer::styled() } else { Renderer::plain() })
        }
        None => format!("{} {error:#}", palette.paint(BAD.bold(), "error:")),
    };
    say(&mask_env_secrets(&message));
}

/// For text from before the Testfile has said what else is secret.
pub fn mask_env_secrets(text: &str) -> String {
    SecretRegistry::from_host(&Env::of_host()).masker().text(text)
}
