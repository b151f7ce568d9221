//! Runs and archives made by hand, as other tools would make them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use crate::harness::Project;

/// Content by relative path.
pub type Files = BTreeMap<String, Vec<u8>>;

/// A run from long ago, with a log and a binary artifact.
pub fn run_files(id: &str) -> Files {
    let record = format!(
        "# written elsewhere\nid: {id}\nstartedAt: 2020-01-02T03:04:05.678Z\ndurationMs: 5\n\
         status: passed\nexitCode: 0\ncancelled: false\nenv: {{}}\nports: {{}}\nselected: []\n\
         theirKey: kept\ntests:\n  - {{path: unit, status: passed, log: tests/unit.log}}\n"
    );
    Files::from([
        ("run.yaml".to_owned(), record.into_bytes()),
        ("tests/unit.log".to_owned(), format!("ran in {id}\r\n").into_bytes()),
        ("artifacts/unit/größe 1.bin".to_owned(), (0..=255).collect()),
    ])
}

pub fn below(directory: &str, files: Files) -> Files {
    files.into_iter().map(|(name, content)| (format!("{directory}/{name}"), content)).collect()
}

pub fn zip(files: &Files) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn tar(files: &Files) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, &content[..]).unwrap();
    }
    tar.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

pub fn tgz(files: &Files) -> Vec<u8> {
    gzip(&tar(files))
}

pub fn files_in(directory: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(below(&name, files_in(&entry.path())));
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

impl Project {
    pub fn add_run(&self, directory: &str, files: &Files) {
        for (name, content) in files {
            self.write(&format!(".testfile/runs/{directory}/{name}"), content);
        }
    }

    pub fn files_of_run(&self, id: &str) -> Files {
        files_in(&self.path(".testfile/runs").join(id))
    }

    /// How many scratch folders imports have beside the history.
    pub fn staged(&self) -> usize {
        fs::read_dir(self.path(".testfile/.incoming")).into_iter().flatten().count()
    }
}
