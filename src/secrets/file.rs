//! Masks a file, including the members of zip, gzip and tar archives, in bounded memory.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;

use base64::engine::general_purpose::STANDARD;
use base64::read::DecoderReader;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use tempfile::SpooledTempFile;
use zip::{ZipArchive, ZipWriter};

use super::data_url::DataUrlSplitter;
use super::masker::Masker;

const CHUNK_SIZE: u64 = 256 << 10;
/// A larger buffer moves to an unnamed temporary file.
const MAX_MEMORY_BUFFER_SIZE: usize = 1 << 20;
const MAX_ARCHIVE_DEPTH: usize = 8;
const TAR_BLOCK_SIZE: u64 = 512;
const MAX_TAR_METADATA_SIZE: u64 = 1 << 20;

/// Replacing bytes would corrupt the data without notice.
#[derive(Debug)]
struct SecretInBinary;

impl fmt::Display for SecretInBinary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("it is binary and holds a secret")
    }
}

impl std::error::Error for SecretInBinary {}

fn is_secret_in_binary(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<SecretInBinary>())
}

pub struct FileMasker<'a> {
    masker: &'a Masker,
    temporary_directory: &'a Path,
    decompression_limit: u64,
    decompressed_size: Cell<u64>,
    emptied_members: RefCell<Vec<String>>,
}

impl<'a> FileMasker<'a> {
    /// `decompression_limit` is in bytes, summed over all members and levels of nesting.
    pub fn new(
        masker: &'a Masker,
        temporary_directory: &'a Path,
        decompression_limit: u64,
    ) -> Self {
        Self {
            masker,
            temporary_directory,
            decompression_limit,
            decompressed_size: Cell::new(0),
            emptied_members: RefCell::default(),
        }
    }

    /// Copies `source` with its secrets masked; without any, the copy is identical. Returns the
    /// names of the binary members that were emptied because they held a secret.
    pub fn copy(self, source: &mut dyn Read, target: &mut dyn Write) -> io::Result<Vec<String>> {
        self.mask_stream(source, target, 0)?;
        Ok(self.emptied_members.into_inner())
    }

    /// Returns whether the output differs from the input.
    fn mask_stream(
        &self,
        source: &mut dyn Read,
        target: &mut dyn Write,
        depth: usize,
    ) -> io::Result<bool> {
        let mut header = Vec::new();
        source.take(TAR_BLOCK_SIZE).read_to_end(&mut header)?;
        let mut source = header.as_slice().chain(source);
        let rewrite = match header.as_slice() {
            // First, since a tar archive starts with an arbitrary file name.
            _ if matches!(header.get(257..263), Some(b"ustar\0" | b"ustar "))
                && header.contains(&0) =>
            {
                Self::rewrite_tar
            }
            [b'P', b'K', 3, 4, ..] => Self::rewrite_zip,
            [0x1f, 0x8b, 8, ..] => Self::rewrite_gzip,
            _ => {
                return match detect_unsearchable_format(&header) {
                    Some(format) => Err(io::Error::other(format!(
                        "{format} data cannot be searched for secrets; use zip or gzip"
                    ))),
                    None => self.mask_document(&mut source, target, depth),
                };
            }
        };
        if depth == MAX_ARCHIVE_DEPTH {
            return Err(io::Error::other(format!(
                "archives are nested past the limit of {MAX_ARCHIVE_DEPTH} levels"
            )));
        }
        let mut original = self.create_buffer();
        io::copy(&mut source, &mut original)?;
        // Covers what is not in a member: names, comments and trailing data.
        let has_literal_secret = self.contains_literal_secret(&mut original)?;
        let Some(mut rewritten) = rewrite(self, &mut original, has_literal_secret, depth + 1)?
        else {
            original.rewind()?;
            return io::copy(&mut original, target).map(|_| false);
        };
        if self.contains_literal_secret(&mut rewritten)? {
            return Err(io::Error::other(SecretInBinary));
        }
        io::copy(&mut rewritten, target).map(|_| true)
    }

    /// Masks a file that is no archive, and the zip archives that it embeds as data URLs.
    fn mask_document(
        &self,
        source: &mut dyn Read,
        target: &mut dyn Write,
        depth: usize,
    ) -> io::Result<bool> {
        let mut document = DataUrlSplitter::new(source);
        let mut is_changed = self.mask_plain_stream(&mut document, target)?;
        while document.is_at_payload() {
            let (mut payload, mut masked) = (self.create_buffer(), self.create_buffer());
            document.copy_payload(&mut payload)?;
            payload.rewind()?;
            if self.mask_stream(
                &mut DecoderReader::new(&mut payload, &STANDARD),
                &mut masked,
                depth,
            )? {
                masked.rewind()?;
                let mut encoder = EncoderWriter::new(&mut *target, &STANDARD);
                io::copy(&mut masked, &mut encoder)?;
                encoder.finish()?;
                is_changed = true;
            } else {
                payload.rewind()?;
                io::copy(&mut payload, target)?;
            }
            is_changed |= self.mask_plain_stream(&mut document, target)?;
        }
        Ok(is_changed)
    }

    fn mask_plain_stream(&self, source: &mut dyn Read, target: &mut dyn Write) -> io::Result<bool> {
        mask_chunks(self.masker, source, target, true)
    }

    /// Searches `buffer` without decompressing it, and rewinds it.
    fn contains_literal_secret(&self, buffer: &mut SpooledTempFile) -> io::Result<bool> {
        buffer.rewind()?;
        let result = self.mask_plain_stream(buffer, &mut io::sink());
        buffer.rewind()?;
        result.or_else(|error| if is_secret_in_binary(&error) { Ok(true) } else { Err(error) })
    }

    /// Returns the masked content, rewound, its size, and whether it changed.
    fn mask_member(
        &self,
        name: &str,
        source: &mut dyn Read,
        depth: usize,
    ) -> io::Result<(SpooledTempFile, u64, bool)> {
        let mut content = self.create_buffer();
        match self.mask_stream(source, &mut content, depth) {
            Ok(is_changed) => {
                let size = content.stream_position()?;
                content.rewind()?;
                Ok((content, size, is_changed))
            }
            Err(error) if is_secret_in_binary(&error) => {
                self.emptied_members.borrow_mut().push(self.masker.text(name));
                Ok((self.create_buffer(), 0, true))
            }
            Err(error) => Err(error),
        }
    }

    /// Each `rewrite_*` returns `None` if no member changed and `is_forced` is false.
    fn rewrite_gzip(
        &self,
        original: &mut SpooledTempFile,
        is_forced: bool,
        depth: usize,
    ) -> io::Result<Option<SpooledTempFile>> {
        let mut decoder = self.limit_reader(TolerantDecoder(Some(MultiGzDecoder::new(original))));
        let mut content = self.create_buffer();
        if !(self.mask_stream(&mut decoder, &mut content, depth)? || is_forced) {
            return Ok(None);
        }
        content.rewind()?;
        let mut encoder = GzEncoder::new(self.create_buffer(), Compression::default());
        io::copy(&mut content, &mut encoder)?;
        encoder.finish().map(Some)
    }

    fn rewrite_zip(
        &self,
        original: &mut SpooledTempFile,
        is_forced: bool,
        depth: usize,
    ) -> io::Result<Option<SpooledTempFile>> {
        let describe = |error| {
            io::Error::other(format!("the zip archive cannot be searched for secrets: {error}"))
        };
        let mut archive = ZipArchive::new(original).map_err(describe)?;
        let mut writer = ZipWriter::new(self.create_buffer());
        // Unchanged members are copied only once a later one changes, and without recompression.
        let mut written_count = 0;
        for index in 0..archive.len() {
            if archive.by_index_raw(index).map_err(describe)?.encrypted() {
                continue;
            }
            let member = archive.by_index(index).map_err(describe)?;
            let (name, options) = (member.name().map_err(describe)?.into_owned(), member.options());
            let masked_name = self.masker.text(&name);
            let (mut content, size, is_changed) =
                self.mask_member(&name, &mut self.limit_reader(member), depth)?;
            if is_changed || masked_name != name {
                for unchanged in written_count..index {
                    writer.raw_copy_file(archive.by_index_raw(unchanged)?)?;
                }
                writer.start_file(masked_name, options.large_file(size >= 1 << 31))?;
                io::copy(&mut content, &mut writer)?;
                written_count = index + 1;
            }
        }
        // A member that a later one of the same name shadows cannot be searched, so it is dropped.
        if written_count == 0 && !is_forced && !archive.has_duplicate_names() {
            return Ok(None);
        }
        for unchanged in written_count..archive.len() {
            writer.raw_copy_file(archive.by_index_raw(unchanged)?)?;
        }
        Ok(Some(writer.finish()?))
    }

    fn rewrite_tar(
        &self,
        original: &mut SpooledTempFile,
        is_forced: bool,
        depth: usize,
    ) -> io::Result<Option<SpooledTempFile>> {
        let mut builder = tar::Builder::new(self.create_buffer());
        let mut is_changed = is_forced;
        // In raw mode, long names and PAX records are entries of their own, and paths are not validated.
        for entry in tar::Archive::new(original).entries()?.raw(true) {
            let mut entry = entry?;
            let mut header = entry.header().clone();
            let kind = header.entry_type();
            self.masker.overwrite(&mut header.as_old_mut().name);
            self.masker.overwrite(&mut header.as_old_mut().linkname);
            header.as_ustar_mut().into_iter().for_each(|it| self.masker.overwrite(&mut it.prefix));
            if kind.is_pax_local_extensions() || kind.is_gnu_longname() || kind.is_gnu_longlink() {
                let mut metadata = Vec::new();
                entry.take(MAX_TAR_METADATA_SIZE).read_to_end(&mut metadata)?;
                self.masker.overwrite(&mut metadata);
                if kind.is_pax_local_extensions() {
                    // A `size` record would override the new size in the next header.
                    let records = tar::PaxExtensions::new(&metadata).flatten();
                    let records = records.filter_map(|it| Some((it.key().ok()?, it.value_bytes())));
                    builder.append_pax_extensions(records.filter(|(key, _)| *key != "size"))?;
                } else {
                    header.set_size(metadata.len() as u64);
                    header.set_cksum();
                    builder.append(&header, metadata.as_slice())?;
                }
                continue;
            }
            let name = String::from_utf8_lossy(&header.path_bytes()).into_owned();
            let (content, size, is_member_changed) = self.mask_member(&name, &mut entry, depth)?;
            is_changed |= is_member_changed;
            header.set_size(size);
            header.set_cksum();
            builder.append(&header, content)?;
        }
        is_changed.then(|| builder.into_inner()).transpose()
    }

    fn create_buffer(&self) -> SpooledTempFile {
        tempfile::spooled_tempfile_in(MAX_MEMORY_BUFFER_SIZE, self.temporary_directory)
    }

    fn limit_reader<R: Read>(&self, decoder: R) -> LimitedReader<'_, R> {
        LimitedReader { decoder, total: &self.decompressed_size, limit: self.decompression_limit }
    }
}

/// Copies a log with its secrets masked, even if it contains binary data.
pub fn copy_log(masker: &Masker, source: &mut dyn Read, target: &mut dyn Write) -> io::Result<()> {
    mask_chunks(masker, source, target, false).map(drop)
}

/// Returns whether `source` holds a secret. With `rejects_binary`, one in binary data is an error.
fn mask_chunks(
    masker: &Masker,
    source: &mut dyn Read,
    target: &mut dyn Write,
    rejects_binary: bool,
) -> io::Result<bool> {
    let (mut is_binary, mut has_secret) = (false, false);
    let (mut pending, mut carried) = (Vec::new(), 0);
    loop {
        let is_last = (source.take(CHUNK_SIZE).read_to_end(&mut pending)? as u64) < CHUNK_SIZE;
        let cut = if is_last { pending.len() } else { masker.settled(&pending) };
        let masked = masker.prefix(&pending, cut, &mut carried);
        is_binary |= rejects_binary && memchr::memchr(0, &pending).is_some();
        has_secret |= matches!(masked, Cow::Owned(_));
        if is_binary && has_secret {
            return Err(io::Error::other(SecretInBinary));
        }
        target.write_all(&masked)?;
        if is_last {
            return Ok(has_secret);
        }
        pending.drain(..cut);
    }
}

/// The name of the compression format that starts with `header`, if there is no decoder for it.
fn detect_unsearchable_format(header: &[u8]) -> Option<&'static str> {
    match header {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some("xz"),
        // The second is a skippable frame, with which `pzstd` starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some("zstd"),
        [b'B', b'Z', b'h', b'1'..=b'9', block @ ..] if block.starts_with(b"1AY&SY") => {
            Some("bzip2")
        }
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => Some("7z"),
        // The second is the legacy frame format.
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Some("lz4"),
        _ => None,
    }
}

/// Fails once `total`, which all decoders of one file share, exceeds `limit`.
struct LimitedReader<'a, R> {
    decoder: R,
    total: &'a Cell<u64>,
    limit: u64,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.total.set(self.total.get() + count as u64);
        if self.total.get() > self.limit {
            return Err(io::Error::other(format!(
                "it decompresses to more than {} MiB, the limit for the search for secrets",
                self.limit >> 20
            )));
        }
        Ok(count)
    }
}

/// Ends at truncated or invalid data, as in the log of a killed process or in bsdtar's padding.
struct TolerantDecoder<R>(Option<R>);

impl<R: Read> Read for TolerantDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.as_mut().map_or(Ok(0), |decoder| decoder.read(buffer)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidInput) =>
            {
                self.0 = None;
                Ok(0)
            }
            result => result,
        }
    }
}
