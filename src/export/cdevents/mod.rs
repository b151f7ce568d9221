//! The run and its leaves as CDEvents 0.5.1.

mod sink;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

pub use sink::Address;
use sink::Sink;

use crate::model::event::{Event, Status, TestResult};
use crate::model::record::{RunRecord, Time};
use crate::plan::suite::{ROOT, Suite, TestId};

pub struct CdEvents {
    sink: Sink,
    suite: Arc<Suite>,
    run_id: String,
    chain_id: String,
    environment: Value,
    /// Starts that wait until the engine pauses: a test that its `if` skips has only that event.
    held: RefCell<Vec<TestId>>,
}

impl CdEvents {
    /// `record` is that of the run which is about to start.
    pub fn begin(address: Address, suite: Arc<Suite>, record: &RunRecord) -> Result<Rc<Self>> {
        let names = [record.labels.get("environment"), record.machine.as_ref()];
        let name = names.into_iter().flatten().find(|name| !name.is_empty());
        let events = Self {
            sink: Sink::start(address)?,
            suite,
            run_id: record.id.clone(),
            chain_id: uuid(),
            environment: json!({"id": name.map_or("unknown", String::as_str)}),
            held: RefCell::default(),
        };
        events.sink.send(events.of_suite("started", json!({}), record));
        Ok(Rc::new(events))
    }

    pub fn on(self: &Rc<Self>, event: &Event) {
        match event {
            Event::TestStarted { test, .. } if self.suite[*test].kind.is_leaf() => {
                self.held.borrow_mut().push(*test);
                let events = self.clone();
                tokio::task::spawn_local(async move { events.release() });
            }
            Event::TestEnded { test, result } if self.suite[*test].kind.is_leaf() => {
                if result.status == Status::Skipped {
                    self.held.borrow_mut().retain(|held| held != test);
                }
                self.release();
                self.sink.send(self.of_end(*test, result));
            }
            _ => {}
        }
    }

    /// Takes two seconds at most. Gives a warning if not all events arrived.
    pub async fn finish(&self, record: &RunRecord) -> Option<String> {
        let content = json!({"outcome": outcome(record.status)});
        self.sink.finish(self.of_suite("finished", content, record)).await
    }

    fn release(&self) {
        for test in self.held.take() {
            self.sink.send(self.of_test("started.0.3.0", test, json!({})));
        }
    }

    fn of_end(&self, test: TestId, result: &TestResult) -> Value {
        let reason = result.error.as_ref().or(result.reason.as_ref());
        let mut content = reason.map_or(json!({}), |reason| json!({"reason": reason}));
        let Some(timing) = result.timing.filter(|_| result.status != Status::Skipped) else {
            return self.of_test("skipped.0.2.0", test, content);
        };
        content["outcome"] = outcome(result.status).into();
        let mut event = self.of_test("finished.0.3.0", test, content);
        event["customData"] = json!({
            "durationMs": timing.duration.as_millis() as u64,
            "cached": result.cached,
            "tolerated": result.tolerated,
        });
        event
    }

    fn of_test(&self, kind: &str, test: TestId, mut content: Value) -> Value {
        let path = &self.suite[test].path;
        content["testSuiteRun"] = json!({"id": self.run_id});
        content["testCase"] = json!({"id": path});
        self.event(&format!("testcaserun.{kind}"), &format!("{}/{path}", self.run_id), content)
    }

    fn of_suite(&self, kind: &str, mut content: Value, record: &RunRecord) -> Value {
        let name = self.suite.document.name.as_ref().filter(|name| !name.is_empty());
        content["testSuite"] = json!({"id": name.unwrap_or(&self.suite[ROOT].path)});
        let mut event = self.event(&format!("testsuiterun.{kind}.0.3.0"), &self.run_id, content);
        event["customData"] = json!({
            "labels": record.labels,
            "variants": record.variants,
            "shard": record.shard.as_ref().map(|shard| shard.position().to_string()),
            "subject": record.tested.as_ref().and_then(|tested| tested.subject.as_ref()),
        });
        event
    }

    fn event(&self, kind: &str, subject: &str, mut content: Value) -> Value {
        content["environment"] = self.environment.clone();
        json!({
            "context": {
                "specversion": "0.5.1",
                "id": uuid(),
                "chainId": self.chain_id,
                "source": "/testfile",
                "type": format!("dev.cdevents.{kind}"),
                "timestamp": Time::now(),
            },
            "subject": {"id": subject, "content": content},
        })
    }
}

fn outcome(status: Status) -> &'static str {
    match status {
        Status::Passed | Status::Skipped => "success",
        Status::Failed => "failure",
        Status::Aborted => "cancel",
    }
}

/// Of version 4. The system's randomness, since ids from many machines meet on one bus.
fn uuid() -> String {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).expect("aws-lc aborts rather than fails");
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}
