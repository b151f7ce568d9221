//! Reads a process's two pipes for as long as anything holds them open.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Supervisor;
use super::capture::Capture;
use crate::secrets::masker::Masker;

/// How long output is awaited after an exit, when a background child keeps the pipes open.
/// On Windows each read is a trip to another thread, which a busy machine may keep waiting.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(if cfg!(windows) { 500 } else { 25 });
/// Enough reads to empty the largest pipe, however slowly they come.
const DRAIN_READS: usize = 17;
pub const READ_SIZE: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
    /// The runner's own notes.
    System,
}

/// Where a process's output goes.
pub trait Sink {
    fn masker(&self) -> Masker;
    /// Masked lines. Only a very long one comes in pieces.
    fn text(&self, stream: Stream, text: String);
    /// The bytes as they came, before masking.
    fn raw(&self, _stream: Stream, _bytes: &[u8]) {}
}

struct Pipe {
    stream: Stream,
    reader: Pin<Box<dyn AsyncRead>>,
    capture: Capture,
}

pub struct Pump {
    supervisor: Rc<Supervisor>,
    sink: Rc<dyn Sink>,
    pipes: Vec<Pipe>,
}

impl Pump {
    pub fn new(
        supervisor: Rc<Supervisor>,
        sink: Rc<dyn Sink>,
        stdout: Option<ChildStdout>,
        stderr: Option<ChildStderr>,
    ) -> Self {
        let pipe = |stream, reader| Pipe { stream, reader, capture: Capture::default() };
        let stdout =
            stdout.map(|reader| pipe(Stream::Stdout, Box::pin(reader) as Pin<Box<dyn AsyncRead>>));
        let stderr = stderr.map(|reader| pipe(Stream::Stderr, Box::pin(reader)));
        Self { supervisor, sink, pipes: stdout.into_iter().chain(stderr).collect() }
    }

    /// Once `exited` closes, passes on what was written by then, and closes `drained`.
    pub async fn run(mut self, exited: oneshot::Receiver<()>, drained: oneshot::Sender<()>) {
        self.forward_until(exited).await;
        self.flush(Capture::pause);
        drop(drained);
        let closing = self.supervisor.closing.clone();
        self.forward_until(closing.cancelled()).await;
        self.flush(Capture::finish);
    }

    async fn forward_until(&mut self, end: impl Future) {
        let supervisor = self.supervisor.clone();
        let forward = async {
            while !self.pipes.is_empty() {
                supervisor.backlog.room().await;
                // Timers and signals get their turn between the reads of a busy process.
                if poll_fn(|context| self.poll_read(context)).await >= READ_SIZE / 8 {
                    tokio::task::yield_now().await;
                }
            }
        };
        tokio::select! {
            biased;
            _ = end => {}
            () = forward => return,
        }
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        for _ in 0..DRAIN_READS {
            if self.pipes.is_empty()
                || timeout_at(deadline, poll_fn(|context| self.poll_read(context))).await.is_err()
            {
                break;
            }
        }
    }

    /// Reads once from each pipe that is ready, and gives the number of bytes.
    fn poll_read(&mut self, context: &mut Context) -> Poll<usize> {
        let mut shared = self.supervisor.read_buffer.borrow_mut();
        let mut total = None;
        self.pipes.retain_mut(|pipe| {
            let mut buffer = ReadBuf::new(&mut shared);
            if pipe.reader.as_mut().poll_read(context, &mut buffer).is_pending() {
                return true;
            }
            let bytes = buffer.filled();
            *total.get_or_insert(0) += bytes.len();
            let masker = self.sink.masker();
            let text = if bytes.is_empty() {
                pipe.capture.finish(&masker)
            } else {
                pipe.capture.feed(bytes, &masker)
            };
            self.sink.raw(pipe.stream, bytes);
            if !text.is_empty() {
                self.sink.text(pipe.stream, text);
            }
            !bytes.is_empty()
        });
        total.map_or(Poll::Pending, Poll::Ready)
    }

    fn flush(&mut self, take: fn(&mut Capture, &Masker) -> String) {
        for pipe in &mut self.pipes {
            let text = take(&mut pipe.capture, &self.sink.masker());
            if !text.is_empty() {
                self.sink.text(pipe.stream, text);
            }
        }
    }
}
