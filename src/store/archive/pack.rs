//! A run folder as one file.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};
use zip::write::SimpleFileOptions;

use super::{Interruptible, check_id, gzip};
use crate::store::run::{RECORD_FILE, Run};
use crate::text;

/// A gzipped tar whose only top-level entry is the folder `<id>/`.
pub fn write_tgz(run: &Run, out: impl Write) -> Result<()> {
    check_id(&run.record.id)?;
    let mut tar = tar::Builder::new(gzip::Writer::new(out)?);
    for_each_entry(&run.directory, |name, found, content| {
        let mut header = tar::Header::new_gnu();
        let is_file = found.is_file();
        header.set_entry_type(if is_file { tar::EntryType::file() } else { tar::EntryType::dir() });
        header.set_size(if is_file { found.len() } else { 0 });
        header.set_mode(mode(found));
        header.set_uid(0);
        header.set_gid(0);
        header
            .set_mtime(found.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());
        Ok(tar.append_data(&mut header, Path::new(&run.record.id).join(name), content)?)
    })?;
    Ok(tar.into_inner()?.finish()?)
}

/// A zip with `run.yaml` at its root, as a GitHub artifact has it.
pub fn write_zip(run: &Run, out: impl Write + Seek) -> Result<()> {
    let mut zip = zip::ZipWriter::new(out);
    for_each_entry(&run.directory, |name, found, content| {
        if found.is_file() {
            let options = SimpleFileOptions::default()
                .compression_method(zip::CompressionMethod::Deflated)
                .compression_level(Some(gzip::LEVEL.into()))
                .unix_permissions(mode(found))
                // Deflating can grow a file, so this begins well below the 4 GiB that need it.
                .large_file(found.len() >= 2 << 30);
            zip.start_file(text::to_slash_path(name), options)?;
            io::copy(&mut BufReader::with_capacity(64 << 10, content), &mut zip)?;
        }
        Ok(())
    })?;
    Ok(zip.finish()?.flush()?)
}

/// The folder itself, then all below it by name, and the record last: pruning deletes that first,
/// so a run that is pruned meanwhile gives an error and never an archive with files missing.
fn for_each_entry(
    root: &Path,
    mut visit: impl FnMut(&Path, &Metadata, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    let record = Path::new(RECORD_FILE);
    let mut pending = vec![record.to_owned(), PathBuf::new()];
    while let Some(name) = pending.pop() {
        let path = root.join(&name);
        let mut pack = || {
            // The run's folder may itself be linked into the history.
            let found =
                if name == Path::new("") { path.metadata() } else { path.symlink_metadata() }?;
            if found.is_dir() {
                let below = fs::read_dir(&path)?.map(|entry| Ok(name.join(entry?.file_name())));
                let mut below = below.collect::<io::Result<Vec<_>>>()?;
                below.sort();
                pending.extend(below.into_iter().rev().filter(|name| name != record));
                return visit(&name, &found, &mut io::empty());
            }
            if !found.is_file() {
                bail!("it is a link or a special file, which no import would accept");
            }
            let mut content = Interruptible(File::open(&path)?).take(found.len());
            visit(&name, &found, &mut content)?;
            ensure!(content.limit() == 0, "it changed while it was read");
            Ok(())
        };
        pack().with_context(|| format!("cannot pack {}", path.display()))?;
    }
    Ok(())
}

fn mode(found: &Metadata) -> u32 {
    #[cfg(unix)]
    let is_program = std::os::unix::fs::MetadataExt::mode(found) & 0o100 != 0;
    #[cfg(not(unix))]
    let is_program = false;
    if is_program || found.is_dir() { 0o755 } else { 0o644 }
}
