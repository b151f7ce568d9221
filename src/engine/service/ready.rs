//! Rounds of probes, until one round succeeds or time is up.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::instance::Instance;
use super::log_probe::LogProbe;
use super::probe::Probe;
use crate::document::model::Ready;
use crate::engine::output::Log;
use crate::plan::scope::Scope;
use crate::process::{Sink, Stream};
use crate::secrets::masker::Masker;
use crate::text;

/// The shortest and the longest pause between rounds, if no `interval` is written.
const PROCESS_PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(20));
/// Each look at a container costs the engine some work.
const CONTAINER_PAUSES: (Duration, Duration) =
    (Duration::from_millis(10), Duration::from_millis(250));
const PLAIN_INTERVAL: Duration = Duration::from_secs(1);

pub struct Readiness {
    pub probes: Vec<Probe>,
    delay: Duration,
    interval: Option<Duration>,
    timeout: Duration,
}

impl Readiness {
    pub fn new(ready: &Ready, scope: &Scope) -> Result<Self, String> {
        let probes =
            ready.probes.iter().map(|probe| Probe::new(probe, scope)).collect::<Result<_, _>>()?;
        Ok(Self { probes, delay: ready.delay, interval: ready.interval, timeout: ready.timeout })
    }

    pub async fn wait(&self, instance: &Instance, log: &WatchedLog) -> Result<(), String> {
        if !self.delay.is_zero() {
            sleep(self.delay).await;
        }
        let started = Instant::now();
        let deadline = started + self.timeout;
        let published = instance.resolved.published();
        let (interval, pauses) = match &published {
            None => (self.interval, PROCESS_PAUSES),
            // Without a port to tell them apart, eager rounds would catch a temporary server.
            Some(ports) if ports.is_empty() => {
                (self.interval.or(Some(PLAIN_INTERVAL)), CONTAINER_PAUSES)
            }
            Some(_) => (self.interval, CONTAINER_PAUSES),
        };
        let ports = published.unwrap_or_default();
        loop {
            // Before the probes, or they could pass against a server that has gone since.
            let counts = match instance.container().filter(|_| !ports.is_empty()) {
                Some(container) => Box::pin(container.serves_any(&ports)).await,
                None => true,
            };
            if counts || Instant::now() >= deadline {
                let round = join_all(self.probes.iter().map(|probe| probe.attempt(instance))).await;
                let failures: Vec<_> = round.into_iter().filter_map(Result::err).collect();
                let limit = || text::duration(self.timeout);
                if failures.is_empty() {
                    if !counts {
                        instance.warn(&format!("counts as ready, though none of its published ports listened within {}", limit()));
                    }
                    return Ok(());
                } else if Instant::now() >= deadline {
                    return Err(format!("not ready after {}: {}", limit(), failures.join("; ")));
                }
            }
            let now = Instant::now();
            match interval {
                Some(interval) => sleep(interval.min(deadline - now)).await,
                None => {
                    // A slow starter is asked less often; one that chatters, no faster than this.
                    let (shortest, longest) = pauses;
                    let pause = ((now - started) / 32).clamp(shortest, longest);
                    let _ = timeout_at(now + pause, log.has_grown.notified()).await;
                    if now.elapsed() < shortest {
                        sleep(shortest / 2).await;
                    }
                }
            }
        }
    }
}

/// A service's log, which its `log` probe reads along, before masking.
pub struct WatchedLog {
    log: Log,
    probe: Option<Rc<LogProbe>>,
    has_grown: Notify,
}

impl WatchedLog {
    pub fn new(log: Log, readiness: Option<&Readiness>) -> Self {
        let probe =
            readiness.iter().flat_map(|readiness| &readiness.probes).find_map(
                |probe| match probe {
                    Probe::Log(probe) => Some(probe.clone()),
                    _ => None,
                },
            );
        Self { log, probe, has_grown: Notify::new() }
    }
}

impl Sink for WatchedLog {
    fn masker(&self) -> Masker {
        self.log.masker()
    }

    fn text(&self, stream: Stream, text: String) {
        self.log.text(stream, text);
    }

    fn raw(&self, stream: Stream, bytes: &[u8]) {
        if let Some(probe) = &self.probe {
            probe.read(stream, bytes);
        }
        self.has_grown.notify_one();
    }
}
