//! `.testfile/index`: what readers keep so as not to parse every record again.
//!
//! Each file is a line that names its format, a checksum, and the data. All of it can be deleted
//! at any time, and where nothing can be written, readers are merely slower.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::fs::file_stat::FileStat;
use crate::model::record::RunRecord;

/// The number changes with the layout or the meaning of anything that is kept.
const FORMAT: &str = concat!("testfile index 3 ", env!("CARGO_PKG_VERSION"), "\n");
const DRAFT_PREFIX: &str = ".tmp";
const SUMMARIES_FILE: &str = "runs";

pub struct Index {
    pub(super) directory: PathBuf,
}

impl Index {
    pub fn summaries(&self) -> Option<Vec<u8>> {
        read(&self.directory.join(SUMMARIES_FILE))
    }

    pub fn keep_summaries(&self, data: &[u8]) -> Result<()> {
        // A killed process leaves its draft. Whoever loses one here only fails to save the same news.
        remove_files(&self.directory, |name| name.starts_with(DRAFT_PREFIX));
        write(&self.directory, SUMMARIES_FILE, &[data])
    }

    /// The record as indented JSON, if it was kept when its file had this stamp.
    pub fn json(&self, id: &str, stamp: FileStat) -> Option<String> {
        let mut data = read(&self.records_directory().join(id))?;
        let (kept, json): (FileStat, _) = postcard::take_from_bytes(&data).ok()?;
        data.drain(..data.len() - json.len());
        String::from_utf8(data).ok().filter(|_| kept == stamp)
    }

    /// Gives the JSON, and keeps it if there is a stamp. That must be from before the record was read.
    pub fn store_json(
        &self,
        id: &str,
        stamp: Option<FileStat>,
        record: &RunRecord,
    ) -> Result<String> {
        let json = serde_json::to_string_pretty(record)?;
        if let Some(stamp) = stamp {
            let parts = [&postcard::to_vec(&stamp)?, json.as_bytes()];
            let _ = write(&self.records_directory(), id, &parts);
        }
        Ok(json)
    }

    pub fn evict_json(&self, id: &str) {
        let _ = fs::remove_file(self.records_directory().join(id));
    }

    pub fn evict_json_unless(&self, is_wanted: impl Fn(&str) -> bool) {
        remove_files(&self.records_directory(), |id| !is_wanted(id));
    }

    fn records_directory(&self) -> PathBuf {
        self.directory.join("records")
    }
}

fn remove_files(directory: &Path, goes: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if goes(&entry.file_name().to_string_lossy()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// The data of a file that `write` made, unless it is damaged or of another version.
fn read(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = fs::read(path).ok()?;
    let (sum, data) = bytes.strip_prefix(FORMAT.as_bytes())?.split_first_chunk()?;
    let start = (*sum == checksum(&[data])).then_some(bytes.len() - data.len())?;
    bytes.drain(..start);
    Some(bytes)
}

/// Readers see the old file or the new one, never a part.
fn write(directory: &Path, name: &str, parts: &[&[u8]]) -> Result<()> {
    fs::create_dir_all(directory)?;
    let mut draft = tempfile::NamedTempFile::with_prefix_in(DRAFT_PREFIX, directory)?;
    draft.write_all(&[FORMAT.as_bytes(), &checksum(parts)].concat())?;
    parts.iter().try_for_each(|part| draft.write_all(part))?;
    draft.persist(directory.join(name))?;
    Ok(())
}

fn checksum(parts: &[&[u8]]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    parts.iter().for_each(|part| crc.update(part));
    crc.sum().to_le_bytes()
}
