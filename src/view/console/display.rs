//! Shows a run as it goes, on a thread of its own: a slow reader of our output
//! holds tests back through the backlog, but never a timeout or an interrupt.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::lines::Lines;
use super::live::Live;
use crate::export::json_stream::{self, JsonStream};
use crate::model::event::{Event, is_shown};
use crate::plan::suite::Suite;
use crate::process::Backpressure;
use crate::terminal::std_stream::StdStream;
use crate::terminal::style::{Palette, understands_escapes};

const FRAME: Duration = Duration::from_millis(80);
/// Output is gathered for this long, which spares a thread switch and a write per line.
const GATHER: Duration = Duration::from_millis(10);
const BATCH_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Console,
    /// Stdout is kept for a report.
    ConsoleOnStderr,
    JsonStream,
}

impl Layout {
    /// The stream that people read.
    pub fn people(self) -> StdStream {
        if self == Self::Console { StdStream::stdout() } else { StdStream::stderr() }
    }
}

/// The engine's end of the display.
#[derive(Clone)]
pub struct Display {
    messages: mpsc::Sender<Message>,
    thread: std::thread::Thread,
    backlog: Arc<Backpressure>,
    is_verbose: bool,
}

enum Message {
    Event(Event),
    /// The last words for people and for the event stream, and where to report trouble in writing.
    End(String, Vec<u8>, oneshot::Sender<io::Result<()>>),
}

struct Screen {
    people: StdStream,
    lines: Lines,
    live: Option<Live>,
    json: Option<(JsonStream, StdStream)>,
    human_output: Vec<u8>,
    json_output: Vec<u8>,
}

impl Display {
    /// Also gives the palette of the stream that people read.
    pub fn start(
        suite: &Arc<Suite>,
        leaves: usize,
        layout: Layout,
        is_verbose: bool,
        backlog: Arc<Backpressure>,
    ) -> io::Result<(Self, Palette)> {
        let people = layout.people();
        let palette = people.palette();
        let is_json = layout == Layout::JsonStream;
        let mut screen = Screen {
            live: (!is_json && understands_escapes(people.is_terminal))
                .then(|| Live::new(suite.clone(), palette, leaves)),
            lines: Lines { suite: suite.clone(), palette, is_verbose },
            json: is_json
                .then(|| (JsonStream { suite: suite.clone(), is_verbose }, StdStream::stdout())),
            people,
            human_output: Vec::new(),
            json_output: Vec::new(),
        };
        if is_json {
            json_stream::write_start(leaves, &mut screen.json_output);
        }
        let (messages, inbox) = mpsc::channel();
        let shown = backlog.clone();
        let thread =
            std::thread::Builder::new().spawn(move || screen.run(&inbox, &shown))?.thread().clone();
        Ok((Self { messages, thread, backlog, is_verbose }, palette))
    }

    pub fn show(&self, event: Event) {
        let bytes = match &event {
            Event::Output { source, stream, .. } if !is_shown(source, *stream, self.is_verbose) => {
                return;
            }
            Event::Output { text, .. } => text.len(),
            _ => 0,
        };
        self.backlog.add(weight(&event));
        let _ = self.messages.send(Message::Event(event));
        if bytes >= 1024 {
            self.thread.unpark();
        }
    }

    /// Resolves once everything is written, with the first error in writing it.
    pub async fn finish(&self, human_output: String, json_output: Vec<u8>) -> io::Result<()> {
        let (done, result) = oneshot::channel();
        let _ = self.messages.send(Message::End(human_output, json_output, done));
        self.thread.unpark();
        result.await.unwrap_or(Ok(()))
    }
}

fn weight(event: &Event) -> usize {
    match event {
        Event::Output { text, .. } => text.len() + size_of::<Event>(),
        _ => 0,
    }
}

impl Screen {
    fn run(mut self, inbox: &Receiver<Message>, backlog: &Backpressure) {
        let mut drawn = Instant::now();
        loop {
            let patience = if self.live.is_some() { FRAME } else { Duration::MAX };
            let first = match inbox.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Event(event) => {
                        self.add(&event);
                        backlog.remove(weight(&event));
                    }
                    Message::End(human_output, json_output, done) => {
                        self.human_output.extend(human_output.into_bytes());
                        self.json_output.extend(json_output);
                        self.flush(false);
                        let _ = done.send(
                            self.json
                                .map_or(Ok(()), |(_, outlet)| outlet.into_result())
                                .and(self.people.into_result()),
                        );
                        return;
                    }
                }
                if self.human_output.len() + self.json_output.len() >= BATCH_BYTES {
                    self.flush(true);
                }
            }
            if !self.human_output.is_empty()
                || !self.json_output.is_empty()
                || drawn.elapsed() >= FRAME
            {
                self.flush(true);
                drawn = Instant::now();
            }
            std::thread::park_timeout(GATHER);
        }
    }

    fn add(&mut self, event: &Event) {
        if let Some(live) = &mut self.live {
            live.on(event);
        }
        match &self.json {
            Some((json, _)) if !matches!(event, Event::Notice(_)) => {
                json.write(event, &mut self.json_output)
            }
            _ => self.lines.write(event, &mut self.human_output),
        }
    }

    fn flush(&mut self, is_running: bool) {
        if let Some((_, outlet)) = &mut self.json {
            outlet.write(&self.json_output);
        }
        if let Some(live) = &mut self.live {
            self.human_output.splice(..0, live.erase().into_bytes());
            if is_running {
                let (height, width) = self.people.term.size();
                self.human_output.extend(live.draw(height.into(), width.into()).into_bytes());
            }
        }
        self.people.write(&self.human_output);
        self.human_output.clear();
        self.json_output.clear();
    }
}
