//! Gzip that is written on several cores, and read as every tar program writes it.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc::{self, Receiver};

use flate2::bufread::GzDecoder;
use flate2::{Compress, Compression, Crc, FlushCompress};

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Deflate, with no name, time or system.
const HEADER: [u8; 10] = [MAGIC[0], MAGIC[1], 8, 0, 0, 0, 0, 0, 0, 255];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];
const WINDOW_BYTES: usize = 32 << 10;
const PIECE_BYTES: usize = 512 << 10;
/// Bounds the memory on a machine with many cores.
const MAX_WORKERS: usize = 8;
/// On logs, about a tenth larger than what `gzip` makes, for under a third of the work.
pub const LEVEL: u32 = 5;

/// Pieces are deflated apart, each primed with the end of the one before, and make one stream.
pub struct Writer<W> {
    out: W,
    workers: rayon::ThreadPool,
    /// The end of the last piece, then the bytes that are not yet handed out.
    piece: Vec<u8>,
    primer_bytes: usize,
    pending: VecDeque<Receiver<io::Result<Vec<u8>>>>,
    crc: Crc,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers = rayon::ThreadPoolBuilder::new().num_threads(cores.min(MAX_WORKERS));
        out.write_all(&HEADER)?;
        Ok(Self {
            out,
            workers: workers.build().map_err(io::Error::other)?,
            piece: Vec::with_capacity(PIECE_BYTES),
            primer_bytes: 0,
            pending: VecDeque::new(),
            crc: Crc::new(),
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.hand_out();
        self.collect_all_but(0)?;
        let (sum, length) = (self.crc.sum().to_le_bytes(), self.crc.amount().to_le_bytes());
        self.out.write_all(&[&EMPTY_LAST_BLOCK[..], &sum, &length].concat())?;
        self.out.flush()
    }

    fn hand_out(&mut self) {
        let mut next = Vec::with_capacity(PIECE_BYTES);
        next.extend_from_slice(&self.piece[self.piece.len().saturating_sub(WINDOW_BYTES)..]);
        let primer_bytes = std::mem::replace(&mut self.primer_bytes, next.len());
        let piece = std::mem::replace(&mut self.piece, next);
        let (sender, receiver) = mpsc::channel();
        self.pending.push_back(receiver);
        self.workers.spawn_fifo(move || {
            let (primer, data) = piece.split_at(primer_bytes);
            let _ = sender.send(deflate(primer, data));
        });
    }

    fn collect_all_but(&mut self, left: usize) -> io::Result<()> {
        for receiver in self.pending.drain(..self.pending.len().saturating_sub(left)) {
            self.out.write_all(&receiver.recv().map_err(io::Error::other)??)?;
        }
        Ok(())
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() == PIECE_BYTES {
            self.hand_out();
            self.collect_all_but(2 * self.workers.current_num_threads())?;
        }
        let taken = &bytes[..bytes.len().min(PIECE_BYTES - self.piece.len())];
        self.crc.update(taken);
        self.piece.extend_from_slice(taken);
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Ends on a byte boundary and not in a last block, so that another piece can follow.
fn deflate(primer: &[u8], data: &[u8]) -> io::Result<Vec<u8>> {
    let mut deflater = Compress::new(Compression::new(LEVEL), false);
    if !primer.is_empty() {
        deflater.set_dictionary(primer)?;
    }
    let mut out = Vec::new();
    // The flush is complete once it leaves room unused.
    while out.len() == out.capacity() {
        out.reserve(data.len() / 2 + 1024);
        let rest = &data[deflater.total_in() as usize..];
        deflater.compress_vec(rest, &mut out, FlushCompress::Sync)?;
    }
    Ok(out)
}

/// Reads member after member. Unlike `MultiGzDecoder`, it accepts the zeros that bsdtar pads with.
pub struct Reader<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> Self {
        Self(Some(GzDecoder::new(source)))
    }
}

impl<R: BufRead> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_more = member.get_mut().fill_buf()?.first() == Some(&MAGIC[0]);
            self.0 = self.0.take().filter(|_| has_more).map(|m| GzDecoder::new(m.into_inner()));
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_and_content_comes_back_from_a_plain_decoder() {
        let mut random = fastrand::Rng::with_seed(3);
        let second_end = 2 * PIECE_BYTES - WINDOW_BYTES;
        for length in [0, 1, PIECE_BYTES - 1, PIECE_BYTES, PIECE_BYTES + 1, second_end] {
            for highest in [1, u8::MAX] {
                let data: Vec<_> = (0..length).map(|_| random.u8(..=highest)).collect();
                let (mut packed, mut unpacked) = (Vec::new(), Vec::new());
                let mut writer = Writer::new(&mut packed).unwrap();
                writer.write_all(&data).unwrap();
                writer.finish().unwrap();

                GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();

                assert!(unpacked == data, "{length} bytes up to {highest}");
            }
        }
    }
}
