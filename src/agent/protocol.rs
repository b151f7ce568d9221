//! What a runner and its agent say to each other, over one stream each way.
//!
//! A frame is two lengths, a [`Message`], and the bytes that belong to it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use crate::process::{Backpressure, Exit};

pub const CHUNK_BYTES: usize = 128 << 10;
/// Either side gives the other up after this long without a frame.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);
const LENGTHS_BYTES: usize = 8;
/// An order can list every file of a suite; all other frames are far smaller.
const LARGEST_FRAME: usize = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// From the runner. The files for its `trees` follow.
    Run(Box<RunRequest>),
    /// A piece of the files, either way; an empty one ends them.
    Files,
    Started,
    Stdout,
    Stderr,
    Note(String),
    /// From the runner: SIGTERM for the command, and SIGKILL after this long, if ever.
    Stop(Option<Duration>),
    /// The files that come back follow.
    Ended(Exit),
    Failed(String),
    /// From the runner, once it has everything: the pod may end as a success.
    Bye,
    Beat,
    Tunnel(u32, Tunnel),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Tunnel {
    Open(u16),
    /// With no bytes, the sender has closed its half.
    Data,
    /// This many bytes were passed on, so as many more may be sent.
    Credit(u32),
    Reset,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunRequest {
    pub words: Vec<String>,
    pub directory: String,
    /// On top of the image's.
    pub env: BTreeMap<String, String>,
    /// Ports on the pod's loopback that lead to the same ones on the runner's.
    pub ports: Vec<u16>,
    /// The folders to fill, in the order in which their files come.
    pub trees: Vec<String>,
    /// Small files to write, by their paths.
    pub papers: Vec<(String, String)>,
    /// The one file to send back. Without it, whatever changed in `trees` is.
    pub result: Option<String>,
}

pub struct Frame(pub Message, pub Vec<u8>);

/// Takes the stream in pieces of any size.
#[derive(Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    start: usize,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.extend_from_slice(bytes);
    }

    pub fn next_frame(&mut self) -> io::Result<Option<Frame>> {
        let Some((lengths, rest)) = self.bytes[self.start..].split_at_checked(LENGTHS_BYTES) else {
            return Ok(None);
        };
        let lengths = lengths.as_chunks().0;
        let [head, body] = [0, 1].map(|which| u32::from_le_bytes(lengths[which]) as usize);
        if head.saturating_add(body) > LARGEST_FRAME {
            return Err(io::Error::other("the stream is garbled"));
        }
        let Some(frame) = rest.get(..head + body) else { return Ok(None) };
        let message = postcard::from_bytes(&frame[..head]).map_err(io::Error::other)?;
        let frame = Frame(message, frame[head..].to_vec());
        self.start += LENGTHS_BYTES + head + body;
        Ok(Some(frame))
    }
}

fn encode(message: &Message, bytes: &[u8]) -> Vec<u8> {
    let head = postcard::to_vec(message).expect("every part of a message knows its length");
    let [head_length, length] = [head.len(), bytes.len()].map(|n| (n as u32).to_le_bytes());
    [&head_length[..], &length, &head, bytes].concat()
}

#[derive(Clone)]
pub struct FrameSender {
    queue: mpsc::UnboundedSender<Vec<u8>>,
    pub backlog: Arc<Backpressure>,
}

/// The other end of an [`FrameSender`], for whoever writes the stream.
pub struct Outgoing {
    queue: mpsc::UnboundedReceiver<Vec<u8>>,
    backlog: Arc<Backpressure>,
}

impl FrameSender {
    pub fn new() -> (Self, Outgoing) {
        let ((sender, queue), backlog) =
            (mpsc::unbounded_channel(), Arc::<Backpressure>::default());
        (Self { queue: sender, backlog: backlog.clone() }, Outgoing { queue, backlog })
    }

    /// Never waits. That the stream has ended is for its reader to report.
    pub fn post(&self, message: &Message, bytes: &[u8]) {
        let frame = encode(message, bytes);
        self.backlog.add(frame.len());
        let _ = self.queue.send(frame);
    }

    pub async fn send(&self, message: &Message, bytes: &[u8]) -> io::Result<()> {
        tokio::select! {
            biased;
            () = self.queue.closed() => Err(ErrorKind::BrokenPipe.into()),
            () = self.backlog.room() => {
                self.post(message, bytes);
                Ok(())
            }
        }
    }

    /// Also keeps proxies from closing an idle connection.
    pub async fn keep_alive(self) {
        loop {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            self.post(&Message::Beat, &[]);
        }
    }

    /// Sends what `write` writes, on a thread of its own, as [`Message::Files`].
    pub async fn send_files<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let pieces = Pieces(self.clone(), Handle::current());
        let done = spawn_blocking(move || {
            let mut out = io::BufWriter::with_capacity(CHUNK_BYTES, pieces);
            write(&mut out).and_then(|done| out.flush().map(|()| done))
        });
        done.await?.inspect(|_| self.post(&Message::Files, &[]))
    }
}

impl Outgoing {
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        self.queue.recv().await.inspect(|frame| self.backlog.remove(frame.len()))
    }
}

struct Pieces(FrameSender, Handle);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(CHUNK_BYTES)];
        if !piece.is_empty() {
            self.1.block_on(self.0.send(&Message::Files, piece))?;
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets `read`, on a thread of its own, read the [`Message::Files`] that `next` gives.
pub async fn receive_files<T: Send + 'static>(
    mut next: impl AsyncFnMut() -> Result<Frame, String>,
    read: impl FnOnce(&mut dyn Read) -> io::Result<T> + Send + 'static,
) -> Result<T, String> {
    let (pieces, queue) = mpsc::channel(4);
    let reading = spawn_blocking(move || read(&mut Joined { queue, piece: Default::default() }));
    loop {
        let Frame(Message::Files, bytes) = next().await? else { continue };
        // A reader that has gone has either all that it wants, or an error.
        if bytes.is_empty() || pieces.send(bytes).await.is_err() {
            break;
        }
    }
    drop(pieces);
    async { reading.await? }.await.map_err(|error| error.to_string())
}

struct Joined {
    queue: mpsc::Receiver<Vec<u8>>,
    piece: io::Cursor<Vec<u8>>,
}

impl Read for Joined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece = io::Cursor::new(self.queue.blocking_recv().unwrap_or_default());
        }
        self.piece.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_survive_any_cutting(sent in vec((".{0,9}", vec(any::<u8>(), 0..40)), 0..9), size in 1..99usize) {
            let frames = sent.iter().map(|(text, bytes)| encode(&Message::Note(text.clone()), bytes));
            let (mut decoder, mut received) = (Decoder::default(), Vec::new());
            for piece in frames.collect::<Vec<_>>().concat().chunks(size) {
                decoder.feed(piece);
                while let Some(Frame(Message::Note(text), bytes)) = decoder.next_frame().unwrap() {
                    received.push((text, bytes));
                }
            }
            prop_assert_eq!(received, sent);
        }
    }

    #[test]
    fn text_in_the_stream_is_an_error_and_not_a_long_wait() {
        let mut decoder = Decoder::default();
        decoder.feed(b"Welcome to this image\n");
        assert!(decoder.next_frame().is_err());
    }
}
