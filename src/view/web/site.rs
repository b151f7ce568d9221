//! What the server keeps between requests: the catalog, and the runs that were opened last.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::analysis::catalog::Catalog;

use super::response::{HttpError, Reply};
use super::run_view::RunView;
use crate::fs::file_stat::FileStat;
use crate::store::archive::check_id;
use crate::store::history::History;
use crate::store::{journal, names};

/// A large record takes seconds to read; two are compared, and one more is the latest.
const KEPT_RUNS: usize = 3;

pub struct Site {
    pub(super) history: History,
    pub(super) name: Option<String>,
    catalog: Mutex<Catalog>,
    kept: Mutex<VecDeque<(FileStat, Arc<RunView>)>>,
}

impl Site {
    pub fn new(catalog: Catalog, name: Option<String>) -> Self {
        Self {
            history: catalog.history.clone(),
            name,
            catalog: catalog.into(),
            kept: <_>::default(),
        }
    }

    pub(super) fn title(&self) -> String {
        let directory =
            || Some(self.history.project_directory().file_name()?.to_string_lossy().into());
        self.name.clone().or_else(directory).unwrap_or_else(|| "testfile".to_owned())
    }

    /// As the disk has it now. Other requests for it wait meanwhile.
    pub(super) fn catalog(&self) -> Reply<MutexGuard<'_, Catalog>> {
        let mut catalog = lock(&self.catalog);
        if catalog.refresh()? {
            lock(&self.kept).iter().for_each(|(_, shown)| shown.forget_explanation());
        }
        Ok(catalog)
    }

    /// The id that `name` is, or else is the unambiguous start of.
    pub(super) fn resolve(&self, name: &str) -> Reply<String> {
        if names::is_plain(name) && self.history.run_directory(name).is_dir() {
            return Ok(name.to_owned());
        }
        check_id(name).map_err(HttpError::malformed)?;
        let mut ids = self.history.ids()?;
        ids.retain(|id| id.starts_with(name));
        match ids.len() {
            0 => Err(HttpError::missing(format!("there is no run {name}"))),
            1 => Ok(ids.remove(0)),
            several => Err(HttpError::missing(format!("{name} fits {several} runs"))),
        }
    }

    /// A finished run, or one in progress as far as it has come.
    pub(super) fn open(&self, name: &str) -> Reply<Arc<RunView>> {
        let id = self.resolve(name)?;
        let directory = self.history.run_directory(&id);
        let stamp = self.history.stamp(&id);
        {
            let mut kept = lock(&self.kept);
            let at = kept.iter().position(|(known, it)| Some(*known) == stamp && it.id == id);
            if let Some(found) = at.and_then(|at| kept.remove(at)) {
                kept.push_front(found.clone());
                return Ok(found.1);
            }
        }
        let finished = || self.history.open(&id).map_err(HttpError::missing);
        let run = match finished()? {
            Some(run) => run,
            None => match journal::read(&directory) {
                Ok((run, _)) => return Ok(Arc::new(RunView::live(id, run))),
                // It may have ended this very moment.
                Err(_) => {
                    finished()?.ok_or_else(|| HttpError::missing(format!("{id} is no run")))?
                }
            },
        };
        let shown = Arc::new(RunView::finished(id, run));
        if let Some(stamp) = stamp {
            let mut kept = lock(&self.kept);
            kept.truncate(KEPT_RUNS - 1);
            kept.push_front((stamp, shown.clone()));
        }
        Ok(shown)
    }
}

/// One page that panics must not take the others down.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
