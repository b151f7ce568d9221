//! Masks secrets in what a run stored before it knew them.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use super::run::Run;
use super::{artifacts, cases};
use crate::model::record::RunRecord;
use crate::secrets::file::copy_log;
use crate::secrets::masker::Masker;

type CopyFile<'a> = &'a dyn Fn(&Path, &mut dyn Write) -> io::Result<()>;

#[derive(Default)]
pub struct Remasked {
    /// What happened to artifacts, by the index in the record's `tests`.
    pub notes: Vec<(usize, String)>,
    pub errors: Vec<String>,
}

/// No log of `run` may be open.
pub fn remask_run(run: &mut Run, masker: &Masker) -> Remasked {
    let Run { directory, record } = run;
    let mut remasked = Remasked::default();
    let mut rewrite = |reference: &str, copy: CopyFile| {
        let path = directory.join(reference);
        match replace_file(&path, copy) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                let result = if fs::remove_file(path).is_ok() { "is deleted" } else { "remains" };
                remasked.errors.push(format!("{reference} cannot be masked and {result}: {error}"));
            }
            _ => {}
        }
    };
    let test_logs = record.tests.iter().flat_map(|test| &test.log);
    for log in test_logs.chain(record.services.iter().flat_map(|service| &service.log)) {
        rewrite(log, &|path, target| copy_log(masker, &mut File::open(path)?, target));
    }
    for stored in record.tests.iter().flat_map(|test| &test.cases) {
        rewrite(&stored.file, &|path, target| {
            cases::write(target, cases::read_file(Some(path)).map(|case| case.mask(masker)))
        });
    }
    for (index, test) in record.tests.iter_mut().enumerate() {
        let stored = artifacts::remask(directory, &test.artifacts, masker);
        test.artifacts = stored.references;
        remasked.notes.extend(stored.notes.iter().map(|note| (index, masker.text(note))));
    }
    mask_record(record, masker);
    remasked
}

fn replace_file(path: &Path, copy: CopyFile) -> io::Result<()> {
    let permissions = fs::metadata(path)?.permissions();
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.as_file().set_permissions(permissions)?;
    let mut writer = BufWriter::new(&mut draft);
    copy(path, &mut writer)?;
    writer.flush()?;
    drop(writer);
    draft.persist(path)?;
    Ok(())
}

fn mask_record(record: &mut RunRecord, masker: &Masker) {
    let messages =
        record.tests.iter_mut().flat_map(|test| test.error.iter_mut().chain(&mut test.reason));
    messages
        .chain(record.services.iter_mut().flat_map(|service| &mut service.error))
        .chain(record.env.values_mut())
        .chain(record.labels.values_mut())
        .chain(record.variants.values_mut())
        .chain(record.from_environment.overrides.iter_mut().map(|setting| &mut setting.value))
        .for_each(|text| *text = masker.text(text));
}
