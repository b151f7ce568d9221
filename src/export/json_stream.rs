//! `--json-stream`: one compact object per line.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use crate::model::event::{Event, Source, Status, is_shown};
use crate::model::record::{Time, count_statuses};
use crate::plan::suite::Suite;
use crate::process::Stream;
use crate::store::recorder::RecordedRun;

pub struct JsonStream {
    pub suite: Arc<Suite>,
    pub is_verbose: bool,
}

#[derive(Serialize)]
#[serde(tag = "event", rename = "line")]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<&'a str>,
    stream: Stream,
    text: &'a str,
}

impl JsonStream {
    pub fn write(&self, event: &Event, out: &mut Vec<u8>) {
        match event {
            Event::TestStarted { test, .. } => {
                write_object(
                    json!({"event": "test-start", "path": self.suite[*test].path, "kind": self.suite[*test].kind}),
                    out,
                );
            }
            Event::TestEnded { test, result } => {
                let Some(timing) = result.timing else { return };
                let end = json!({
                    "event": "test-end",
                    "path": self.suite[*test].path,
                    "status": result.status,
                    "durationMs": timing.duration.as_millis() as u64,
                    "cached": result.cached.then_some(true),
                    "reason": result.reason,
                    "error": result.error,
                });
                write_object(end, out);
            }
            Event::Service { service, state, error } => {
                write_object(
                    json!({"event": "service", "name": service.name, "status": state.name(), "error": error}),
                    out,
                );
            }
            Event::Output { source, stream, text }
                if is_shown(source, *stream, self.is_verbose) =>
            {
                let (path, service) = match source {
                    Source::Test(test) => (Some(self.suite[*test].path.as_str()), None),
                    Source::Service(service) => (None, Some(service.name.as_str())),
                };
                let text =
                    text.strip_prefix("# ").filter(|_| *stream == Stream::System).unwrap_or(text);
                for text in text.split_terminator('\n') {
                    write_line(&Line { path, service, stream: *stream, text }, out);
                }
            }
            _ => {}
        }
    }
}

pub fn write_start(leaves: usize, out: &mut Vec<u8>) {
    write_object(json!({"event": "run-start", "selected": leaves, "at": Time::now()}), out);
}

pub fn write_end(recorded: &RecordedRun, out: &mut Vec<u8>) {
    let record = &recorded.run.record;
    let end = json!({
        "event": "run-end",
        "status": record.tests.first().map_or(Status::Passed, |root| root.status),
        "exitCode": record.exit_code,
        "runId": recorded.is_saved.then_some(&record.id),
        "counts": count_statuses(record.leaves()),
        "at": Time::now(),
    });
    write_object(end, out);
}

/// A key without a value is left out.
fn write_object(mut value: serde_json::Value, out: &mut Vec<u8>) {
    if let Some(object) = value.as_object_mut() {
        object.retain(|_, value| !value.is_null());
    }
    write_line(&value, out);
}

fn write_line(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(&mut *out, value)
        .expect("events hold only text keys, and memory takes any write");
    out.push(b'\n');
}
