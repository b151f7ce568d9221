//! One run as a page that needs no server: no script, and nothing outside the file.

use anyhow::Result;
use askama::Template;

use super::STYLES;
use super::parts::{details::Details, grid::Grid, heading::Heading, problems::Problems};
use super::parts::{timeline::Lanes, tree::Tree};
use super::run_view::RunView;
use super::url::Address;
use crate::analysis::catalog::Catalog;
use crate::store::run::Run;

#[derive(Template)]
#[template(path = "report.html", config = "src/view/web/askama.toml")]
struct Report<'a> {
    name: &'a str,
    styles: &'a str,
    shown: &'a RunView,
    heading: Heading<'a>,
    problems: Problems<'a>,
    grid: Option<Grid<'a>>,
    tree: Tree<'a>,
    lanes: Lanes<'a>,
    details: Details<'a>,
}

pub fn render(catalog: &Catalog, run: Run) -> Result<String> {
    let name = run.read_suite_name().unwrap_or_else(|| "testfile".to_owned());
    let mut shown = RunView::finished(run.record.id.clone(), run);
    shown.is_report = true;
    let (shown, everything) = (&shown, &Address::default());
    let explanation = shown.explanation(catalog);
    let report = Report {
        name: &name,
        styles: STYLES,
        shown,
        heading: Heading::of(shown, catalog),
        problems: Problems::of(shown, &explanation),
        grid: shown.record().merged.as_ref().map(|_| Grid::of(shown, everything)),
        tree: Tree::of(shown, everything),
        lanes: Lanes::of(shown, everything),
        details: Details::of(shown),
    };
    Ok(report.render()?)
}
