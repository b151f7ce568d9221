//! The paths that the system reports as touched. Nothing here polls.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use notify::event::ModifyKind;
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::rules::is_of_interest;

/// Linux needs a watch for each folder, and limits their number, so ignored ones get none.
/// macOS and Windows watch a whole tree at the cost of one.
const WATCHES_TREES: bool = cfg!(any(target_os = "macos", windows));
/// A save is often several writes and renames.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(30);
/// A file that is written without pause must not keep a save waiting.
const MAX_DEBOUNCE_ROUNDS: usize = 15;
/// For a file system that reports nothing.
const MARKER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Events {
    watcher: RecommendedWatcher,
    root: PathBuf,
    inbox: Arc<EventReceiver>,
}

#[derive(Default)]
pub struct Touched {
    pub paths: HashSet<PathBuf>,
    /// The system dropped events.
    pub is_incomplete: bool,
}

#[derive(Default)]
struct EventReceiver {
    touched: Mutex<Touched>,
    arrived: Notify,
    marked: Notify,
}

impl EventReceiver {
    fn touched(&self) -> MutexGuard<'_, Touched> {
        self.touched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Events {
    pub fn listen(root: &Path) -> Result<Self> {
        let inbox = Arc::new(EventReceiver::default());
        let (shared, own_root, marker) = (inbox.clone(), root.to_owned(), marker(root));
        let receive = move |event: notify::Result<Event>| {
            let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
                shared.touched().is_incomplete = true;
                return shared.arrived.notify_one();
            };
            let keeps_its_name =
                matches!(event.kind, EventKind::Modify(how) if !matches!(how, ModifyKind::Name(_)));
            for path in event.paths {
                if path == marker {
                    shared.marked.notify_waiters();
                } else if is_of_interest(&own_root, &path) && !(keeps_its_name && path.is_dir()) {
                    shared.touched().paths.insert(path);
                    shared.arrived.notify_one();
                }
            }
        };
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(receive, config).context("cannot watch files")?;
        let mut events = Self { watcher, root: root.to_owned(), inbox };
        if WATCHES_TREES {
            let watched = events.watcher.watch(root, RecursiveMode::Recursive);
            watched.with_context(|| format!("cannot watch {}", root.display()))?;
        }
        Ok(events)
    }

    /// A folder that is gone or unreadable is no error.
    pub fn add_directory(&mut self, directory: &Path) -> Result<()> {
        if WATCHES_TREES && directory.starts_with(&self.root) {
            return Ok(());
        }
        match self.watcher.watch(directory, RecursiveMode::NonRecursive) {
            Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => bail!(
                "cannot watch {}: the system allows no more watches; \
                 raise fs.inotify.max_user_watches, or put generated folders in .gitignore",
                directory.display()
            ),
            _ => Ok(()),
        }
    }

    /// Everything up to this moment: events come in order, so it waits for one of its own making.
    pub async fn so_far(&mut self) -> Touched {
        let (marker, inbox) = (marker(&self.root), self.inbox.clone());
        let marked = inbox.marked.notified();
        let _ = self.add_directory(marker.parent().unwrap_or(&marker));
        if fs::write(&marker, "").is_ok() {
            let _ = fs::remove_file(&marker);
            let _ = timeout(MARKER_TIMEOUT, marked).await;
        } else {
            sleep(DEBOUNCE_INTERVAL).await;
        }
        std::mem::take(&mut inbox.touched())
    }

    /// Safe to cancel.
    pub async fn next(&self) -> Touched {
        self.inbox.arrived.notified().await;
        for _ in 0..MAX_DEBOUNCE_ROUNDS {
            if timeout(DEBOUNCE_INTERVAL, self.inbox.arrived.notified()).await.is_err() {
                break;
            }
        }
        std::mem::take(&mut self.inbox.touched())
    }
}

fn marker(root: &Path) -> PathBuf {
    root.join(".testfile").join(format!("watch-{}", std::process::id()))
}
