//! A run as labelled lines, for logs and for the part of a terminal that scrolls.

use std::sync::Arc;

use anstyle::AnsiColor;

use crate::model::event::{Event, ServiceState, Source, Status, TestResult, is_shown};
use crate::plan::suite::{ROOT, Suite, TestId};
use crate::terminal::style::{DIM, NOTABLE, Palette};
use crate::text;

const LABEL_COLOURS: [AnsiColor; 6] = [
    AnsiColor::Cyan,
    AnsiColor::Magenta,
    AnsiColor::Blue,
    AnsiColor::BrightCyan,
    AnsiColor::BrightMagenta,
    AnsiColor::BrightBlue,
];

pub struct Lines {
    pub suite: Arc<Suite>,
    pub palette: Palette,
    pub is_verbose: bool,
}

/// The path without the root, which every test shares.
pub fn short_path(suite: &Suite, id: TestId) -> String {
    let path = &suite[id].path;
    text::one_line(path.get(suite[ROOT].path.len() + 1..).unwrap_or(path)).into_owned()
}

impl Lines {
    pub fn write(&self, event: &Event, out: &mut Vec<u8>) {
        let line = match event {
            Event::Output { source, stream, text }
                if is_shown(source, *stream, self.is_verbose) =>
            {
                return label_lines(&self.label(source), text, out);
            }
            Event::TestEnded { test, result }
                if result.timing.is_some()
                    && (self.suite[*test].kind.is_leaf() || result.error.is_some()) =>
            {
                self.result(*test, result)
            }
            Event::Service { service, state, error } => match (state, error) {
                (ServiceState::Failed, Some(error)) => {
                    format!(
                        "{} service {}: {}",
                        self.palette.symbol(Status::Failed, false),
                        service.name,
                        text::one_line(error)
                    )
                }
                (ServiceState::Ready | ServiceState::Done, _) => self
                    .palette
                    .paint(DIM, format!("• service {} is {}", service.name, state.name())),
                _ => return,
            },
            Event::Notice(notice) => {
                format!("{} {}", self.palette.paint(NOTABLE, "note:"), text::one_line(notice))
            }
            _ => return,
        };
        out.extend_from_slice([self.palette.reset(), &line, "\n"].concat().as_bytes());
    }

    fn label(&self, source: &Source) -> String {
        let (name, number) = match source {
            Source::Test(test) => (short_path(&self.suite, *test), *test),
            Source::Service(service) => (format!("service {}", service.name), service.id),
        };
        let colour = LABEL_COLOURS[number % LABEL_COLOURS.len()].on_default();
        format!("{}{} ", self.palette.reset(), self.palette.paint(colour, format!("[{name}]")))
    }

    fn result(&self, test: TestId, result: &TestResult) -> String {
        let duration = text::duration(result.timing.map_or_default(|timing| timing.duration));
        let remark = match &result.error {
            Some(error) => format!(": {}", text::one_line(error)),
            None if result.cached => " (cached)".to_owned(),
            None => String::new(),
        };
        let symbol = self.palette.symbol(result.status, result.tolerated);
        let summary = self.palette.paint(DIM, format!("{} in {duration}", result.status.name()));
        format!("{symbol} {} {summary}{remark}", short_path(&self.suite, test))
    }
}

fn label_lines(label: &str, text: &str, out: &mut Vec<u8>) {
    let bytes = text.as_bytes();
    let unfinished = (!text.ends_with('\n')).then_some(bytes.len());
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', bytes).chain(unfinished) {
        out.extend_from_slice(label.as_bytes());
        out.extend_from_slice(&bytes[start..end]);
        out.push(b'\n');
        start = end + 1;
    }
}
