//! A container's output, across any number of broken streams, with nothing lost or repeated.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::AsyncBufReadExt;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::LogParams;
use tokio::time::timeout;

use super::PodHandle;
use super::status::State;
use crate::process::capture::Capture;
use crate::process::{Sink, Stream, Supervisor};

const REOPEN_DELAY: Duration = Duration::from_millis(250);
/// Stdout and stderr are stamped apart, so a later line can have a slightly earlier time.
const OVERLAP: SignedDuration = SignedDuration::from_secs(2);
const MAX_TIMESTAMP_LEN: usize = 40;

pub struct Logs {
    sink: Rc<dyn Sink>,
    supervisor: Rc<Supervisor>,
    position: RefCell<Position>,
    capture: RefCell<Capture>,
}

impl Logs {
    pub fn new(sink: Rc<dyn Sink>, supervisor: Rc<Supervisor>) -> Self {
        Self { sink, supervisor, position: RefCell::default(), capture: RefCell::default() }
    }

    /// Returns when the container is over, and its output is read.
    pub async fn follow(&self, link: &PodHandle) {
        let mut state = link.state.subscribe();
        let has_begun = |state: &State| state.is_over() || matches!(state, State::Running { .. });
        let _ = state.wait_for(has_begun).await;
        while !state.borrow().is_over() {
            // Lets a stream that is still open at the end be replaced by one that is sure to close.
            tokio::select! {
                () = self.read(link, true) => {}
                _ = state.wait_for(State::is_over) => {}
            }
            let _ = timeout(REOPEN_DELAY, state.wait_for(State::is_over)).await;
        }
        self.read(link, false).await;
    }

    /// Passes on what is new; with `follow`, until the stream ends.
    pub async fn read(&self, link: &PodHandle, follow: bool) {
        let options = LogParams {
            container: Some(link.container.clone()),
            follow,
            timestamps: true,
            since_time: self.position.borrow_mut().reopen(),
            ..Default::default()
        };
        let mut stream = match link.namespace.logs(&link.name, &options).await {
            Ok(stream) => Box::pin(stream),
            Err(refusal) => return link.fail_if_denied(refusal),
        };
        while let Ok(chunk @ [_, ..]) = stream.fill_buf().await {
            let (length, fresh) = (chunk.len(), self.position.borrow_mut().advance(chunk));
            stream.consume_unpin(length);
            // A cluster joins stdout and stderr; as neither, this counts for a probe of either.
            self.sink.raw(Stream::System, &fresh);
            self.show(self.capture.borrow_mut().feed(&fresh, &self.sink.masker()));
            self.supervisor.room().await;
        }
    }

    pub fn finish(&self) {
        self.show(self.capture.borrow_mut().finish(&self.sink.masker()));
    }

    fn show(&self, text: String) {
        if !text.is_empty() {
            self.sink.text(Stream::Stdout, text);
        }
    }
}

/// How far we are in a log whose every line starts with its time and a blank.
#[derive(Default)]
struct Position {
    newest: Option<Timestamp>,
    /// The time of the last line passed on, and the bytes passed on under that time.
    last: Option<(Timestamp, usize)>,
    /// While a reopened stream repeats itself: how many of those bytes are yet to come again.
    repeating: Option<usize>,
    line: Line,
}

enum Line {
    Stamp(Vec<u8>),
    /// Without a time, it is the kubelet's own complaint and no part of the log.
    Text(Option<Timestamp>),
}

impl Default for Line {
    fn default() -> Self {
        Self::Stamp(Vec::new())
    }
}

impl Position {
    /// Gives the time from which to ask.
    fn reopen(&mut self) -> Option<Timestamp> {
        self.line = Line::default();
        self.repeating = self.last.map(|(_, bytes)| bytes);
        self.last?.0.checked_sub(OVERLAP).ok()
    }

    /// The part of `chunk` that is output, and new.
    fn advance(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut fresh = Vec::with_capacity(chunk.len());
        for mut piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            if let Line::Stamp(stamp) = &mut self.line {
                let blank = memchr::memchr(b' ', piece);
                stamp.extend(piece.iter().take(blank.unwrap_or(MAX_TIMESTAMP_LEN)));
                if blank.is_some() || stamp.len() > MAX_TIMESTAMP_LEN {
                    piece = &piece[blank.map_or(0, |blank| blank + 1)..];
                    self.line = Line::Text(String::from_utf8_lossy(stamp).parse().ok());
                }
            }
            if let Line::Text(Some(time)) = self.line {
                fresh.extend_from_slice(self.unseen(time, piece));
            }
            if ends_line {
                self.line = Line::default();
            }
        }
        fresh
    }

    fn unseen<'a>(&mut self, time: Timestamp, mut text: &'a [u8]) -> &'a [u8] {
        let under_this_time = self.last.filter(|&(last, _)| last == time).map(|(_, bytes)| bytes);
        match self.repeating {
            // The last line was rotated away in the meantime.
            Some(_) if Some(time) > self.newest => self.repeating = None,
            Some(left) if under_this_time.is_some() => {
                let seen = left.min(text.len());
                self.repeating = Some(left - seen).filter(|&left| left > 0);
                text = &text[seen..];
            }
            Some(_) => return &[],
            None => {}
        }
        if !text.is_empty() {
            self.last = Some((time, under_this_time.unwrap_or(0) + text.len()));
            self.newest = self.newest.max(Some(time));
        }
        text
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
        fn streams_that_break_anywhere_give_each_byte_once(
            lines in vec((0..3i64, any::<bool>(), "[a ]{0,5}"), 0..30),
            breaks in vec(0..600usize, 0..8),
            chunk_size in 1..70usize,
        ) {
            // Times repeat, and those of the second stream lag behind.
            let (mut now, mut log) = (10_000, Vec::new());
            for (number, (step, lags, text)) in lines.iter().enumerate() {
                let previous = log.last().map(|(time, _)| *time).filter(|_| *step == 0);
                now += step * 700 + 100;
                let time = Timestamp::from_millisecond(now - i64::from(*lags) * 950).unwrap();
                log.push((previous.unwrap_or(time), format!("{text}{number}\n")));
            }
            let (mut position, mut shown) = (Position::default(), Vec::new());
            for length in breaks.into_iter().chain([usize::MAX]) {
                let since = position.reopen();
                let sent = log.iter().filter(|(time, _)| Some(*time) >= since);
                let sent: String = sent.map(|(time, text)| format!("{time} {text}")).collect();
                for chunk in sent.as_bytes()[..length.min(sent.len())].chunks(chunk_size) {
                    shown.extend(position.advance(chunk));
                }
            }
            let written: String = log.iter().map(|(_, text)| text.as_str()).collect();
            prop_assert_eq!(String::from_utf8(shown).unwrap(), written);
        }
    }
}
