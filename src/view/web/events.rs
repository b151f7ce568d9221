//! Tells a page that the history has changed. It polls, which works on every file system.

use std::convert::Infallible;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::stream::{self, StreamExt};

use super::site::Site;
use crate::fs::file_stat::FileStat;
use crate::store::journal::JOURNAL_FILE;
use crate::store::run::RECORD_FILE;

const MIN_DELAY: Duration = Duration::from_millis(300);
/// A large history is looked at less often, so that watching takes a twentieth of a core.
const PAUSE_PER_WORK: u32 = 20;

type Stamps = Vec<(String, FileStat)>;

pub async fn stream(State(site): State<Arc<Site>>) -> impl IntoResponse {
    let first = look(site.clone()).await;
    let changes = stream::unfold((site, first), async |(site, (known, mut pause))| {
        loop {
            tokio::time::sleep(pause).await;
            let stamps;
            (stamps, pause) = look(site.clone()).await;
            if stamps != known {
                return Some(("runs-changed", (site, (stamps, pause))));
            }
        }
    });
    let events = stream::iter(["connected"]).chain(changes);
    Sse::new(events.map(|data| Ok::<_, Infallible>(Event::default().data(data))))
        .keep_alive(KeepAlive::default())
}

/// With the pause until the next look.
async fn look(site: Arc<Site>) -> (Stamps, Duration) {
    let started = Instant::now();
    let stamps = tokio::task::spawn_blocking(move || {
        let mut ids = site.history.ids().unwrap_or_default();
        ids.sort_unstable();
        let stamp = |id: String| {
            let directory = site.history.run_directory(&id);
            let mut files = [RECORD_FILE, JOURNAL_FILE].into_iter();
            let file = files.find_map(|name| fs::metadata(directory.join(name)).ok())?;
            Some((id, FileStat::of(&file)))
        };
        ids.into_iter().filter_map(stamp).collect()
    });
    let stamps = stamps.await.unwrap_or_default();
    (stamps, (started.elapsed() * PAUSE_PER_WORK).clamp(MIN_DELAY, 10 * MIN_DELAY))
}
