//! Posts events one by one as binary-mode CloudEvents, on a thread that the run never waits for.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{Client, Url};
use serde_json::Value;
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use crate::net;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// After the run: first for all that is queued, then for the verdict alone.
const LAST_WAITS: [Duration; 2] = [Duration::from_millis(1200), Duration::from_millis(700)];
const ESCAPED_IN_HEADERS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

/// It may hold a password or a token, so no message shows it.
pub struct Address(Url);

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let url = net::http_url(text.trim());
        url.map(Self).context("the address for CDEvents does not start with http:// or https://")
    }
}

pub struct Sink {
    queue: mpsc::UnboundedSender<Message>,
    queued: Cell<usize>,
    state: Arc<State>,
}

struct Message {
    event: Value,
    is_last: bool,
}

#[derive(Default)]
struct State {
    delivered: AtomicUsize,
    first_trouble: OnceLock<String>,
    is_late: AtomicBool,
    ended: Notify,
}

impl Sink {
    pub fn start(Address(url): Address) -> Result<Self> {
        let (queue, messages) = mpsc::unbounded_channel();
        let state = Arc::<State>::default();
        let shared = state.clone();
        std::thread::Builder::new().spawn(move || {
            if let Err(error) = deliver(&url, messages, &shared) {
                let _ = shared.first_trouble.set(error.to_string());
            }
            shared.ended.notify_one();
        })?;
        Ok(Self { queue, queued: Cell::new(0), state })
    }

    pub fn send(&self, event: Value) {
        self.enqueue(Message { event, is_last: false });
    }

    fn enqueue(&self, message: Message) {
        self.queued.set(self.queued.get() + 1);
        let _ = self.queue.send(message);
    }

    pub async fn finish(&self, event: Value) -> Option<String> {
        self.enqueue(Message { event, is_last: true });
        for wait in LAST_WAITS {
            if timeout(wait, self.state.ended.notified()).await.is_ok() {
                break;
            }
            self.state.is_late.store(true, Ordering::Relaxed);
        }
        let all = self.queued.get();
        let lost = all - self.state.delivered.load(Ordering::Relaxed);
        let cause = self.state.first_trouble.get().map_or("the sink is too slow", String::as_str);
        (lost > 0).then(|| format!("{lost} of {all} CDEvents were not delivered: {cause}"))
    }
}

fn deliver(url: &Url, mut messages: mpsc::UnboundedReceiver<Message>, state: &State) -> Result<()> {
    // A followed redirect would turn the POST into a GET, which seems to succeed.
    let client = net::client_builder().redirect(reqwest::redirect::Policy::none());
    let client = client.timeout(REQUEST_TIMEOUT).build()?;
    // The runtime goes on between events, and so notices a connection that the sink closes.
    net::block_on(async {
        while let Some(Message { event, is_last }) = messages.recv().await {
            if is_last || !state.is_late.load(Ordering::Relaxed) {
                match post(&client, url, &event).await {
                    Ok(()) => _ = state.delivered.fetch_add(1, Ordering::Relaxed),
                    Err(error) => _ = state.first_trouble.set(error.root_cause().to_string()),
                }
            }
            if is_last {
                break;
            }
        }
        Ok(())
    })
}

async fn post(client: &Client, url: &Url, event: &Value) -> Result<()> {
    let mut request = client.post(url.clone()).json(event).header("ce-specversion", "1.0");
    let context = &event["context"];
    for (name, value) in [
        ("ce-id", &context["id"]),
        ("ce-source", &context["source"]),
        ("ce-type", &context["type"]),
        ("ce-time", &context["timestamp"]),
        ("ce-subject", &event["subject"]["id"]),
    ] {
        let value = utf8_percent_encode(value.as_str().unwrap_or_default(), ESCAPED_IN_HEADERS);
        request = request.header(name, value.to_string());
    }
    let status = request.send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "the sink answered {status}");
    Ok(())
}
