//! `testfile start --dry-run`.

use std::collections::HashSet;

use anyhow::Result;

use super::RunOptions;
use super::execution;
use super::load::LoadedSuite;
use crate::cache::{CacheLookup, CacheMode, ResultCache};
use crate::plan::dependency_graph::{DependencyGraph, Edges};
use crate::plan::input_set::InputImage;
use crate::plan::preview::{self, Level};
use crate::plan::selection::Selection;
use crate::plan::suite::TestId;
use crate::store::history::History;
use crate::text;
use crate::view::output;
use crate::view::text::suite::render_tree;

pub fn print(options: &RunOptions, loaded: &LoadedSuite, selection: &Selection) -> Result<()> {
    let suite = &loaded.suite;
    let settings = execution::settings(options, loaded, &History::at(&suite.file)?);
    let cache = ResultCache::open(suite, &settings.cache_directory, CacheMode::DryRun);
    let cache = cache.filter(|_| !settings.ignore_cache);
    let hits = cache.map_or_default(|cache| predict_hits(&cache, loaded, selection));
    let tree = render_tree(suite, selection, |id| hits.contains(&id).then_some("cached"));
    let selected = selection.leaves(suite).count();
    output::print(&format!(
        "{tree}\n{} selected: {} to run, {} cached\n",
        text::count(selected, "test"),
        selected - hits.len(),
        hits.len()
    ))
}

/// The leaves that are hits now, and whose prerequisites will not change that.
fn predict_hits(
    cache: &ResultCache,
    loaded: &LoadedSuite,
    selection: &Selection,
) -> HashSet<TestId> {
    let (suite, host) = (&loaded.suite, &loaded.host);
    let (mut hits, mut unchanged) = (HashSet::new(), HashSet::new());
    let look_up = |id: TestId, levels: &[Level]| {
        let levels: Vec<_> = levels.iter().rev().collect();
        let Ok(Some(query)) = cache.build_query(id, host, selection, &levels, std::iter::empty())
        else {
            return;
        };
        // No engine is contacted, so an image that is named by a tag counts as not pulled.
        let get_id = |image: &InputImage| image.get_static_id().unwrap_or(Ok(None));
        let image_ids = query.inputs.images.iter().map(get_id).collect();
        match cache.look_up(query, image_ids, cache.generation()) {
            CacheLookup::Hit { .. } => drop(hits.insert(id)),
            CacheLookup::Miss(miss) => unchanged.extend(miss.repeats_last_execution.then_some(id)),
        }
    };
    preview::walk(suite, host, |id| selection.includes(id), look_up);
    let changed =
        selection.leaves(suite).filter(|id| !hits.contains(id) && !unchanged.contains(id));
    let whole_suite = Selection::whole(suite);
    let origins = DependencyGraph::new(suite, &whole_suite, Edges::All).find_dependents(changed);
    hits.retain(|&id| origins[id].is_none());
    hits
}
