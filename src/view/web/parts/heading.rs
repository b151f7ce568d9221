//! The top of a run's page: its verdict, and what it was a run of.

use askama::Template;

use crate::analysis::catalog::{Catalog, Summary};
use crate::model::record::{MergedRun, Pairs};
use crate::view::web::run_view::RunView;
use crate::view::web::{format, url};

#[derive(Template)]
#[template(path = "heading.html", config = "src/view/web/askama.toml")]
pub struct Heading<'a> {
    shown: &'a RunView,
    /// Each with the address that filters by it.
    chips: Vec<(String, String)>,
    older: String,
    newer: String,
}

impl<'a> Heading<'a> {
    pub fn of(shown: &'a RunView, catalog: &Catalog) -> Self {
        let record = shown.record();
        let place = (record.started_at, &shown.id);
        let older = catalog.runs.iter().find(|run| (run.started_at, &run.id) < place);
        let newer = catalog.runs.iter().rfind(|run| (run.started_at, &run.id) > place);
        let url = |run: Option<&Summary>| shown.link(run.map_or_default(|run| url::run(&run.id)));
        let variants = MergedRun::of(record).distinctions();
        let chips = chips(&variants, &record.labels).map(|(text, url)| (text, shown.link(url)));
        Self { shown, chips: chips.collect(), older: url(older), newer: url(newer) }
    }

    fn verdict(&self) -> String {
        let (first, rest) = self.shown.state().words().split_at(1);
        let remark = if self.shown.missing_legs().is_empty() { "" } else { ": incomplete" };
        first.to_uppercase() + rest + remark
    }
}

/// `key=value`, and the list of the runs that have it too.
pub fn chips<'a>(variants: &'a Pairs, labels: &'a Pairs) -> impl Iterator<Item = (String, String)> {
    [("variant", variants), ("label", labels)].into_iter().flat_map(|(kind, pairs)| {
        pairs.iter().map(move |(key, value)| {
            let url = format!("/runs?{kind}={}", url::encode(&format!("{key}={value}")));
            let is_hash = value.len() >= 40 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
            (format!("{key}={}", if is_hash { &value[..10] } else { value }), url)
        })
    })
}
