//! Reads parts of a log without loading it whole.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

/// The most that is read from one end.
const END_BYTES: u64 = 32 << 10;

/// The last `lines` lines, or as much of them as fits one end, without the final newline.
pub fn tail(path: &Path, lines: usize) -> io::Result<String> {
    let mut file = File::open(path)?;
    let from =
        file.metadata()?.len().saturating_sub(END_BYTES.max((lines as u64).saturating_mul(512)));
    let text = read(&mut file, from, u64::MAX)?;
    let mut last: Vec<_> = text.trim_suffix('\n').rsplit('\n').take(lines).collect();
    last.reverse();
    Ok(last.join("\n"))
}

/// A short log whole; of a long one, both ends and a line that says so.
pub fn ends(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    if length <= 2 * END_BYTES {
        return read(&mut file, 0, length);
    }
    let (head, tail) =
        (read(&mut file, 0, END_BYTES)?, read(&mut file, length - END_BYTES, END_BYTES)?);
    Ok(format!(
        "{head}\n# {} bytes are left out here; the run's folder has the whole log\n{tail}",
        length - 2 * END_BYTES
    ))
}

fn read(file: &mut File, from: u64, length: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(from))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy_owned(bytes))
}
