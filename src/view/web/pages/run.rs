//! One run: its heading, and one of its tabs.

use askama::Template;

use super::{Page, compare, result};
use crate::analysis::catalog::Catalog;
use crate::view::web::parts::controls::Filters;
use crate::view::web::parts::{details::Details, grid::Grid, heading::Heading};
use crate::view::web::parts::{problems::Problems, timeline::Lanes, tree::Tree};
use crate::view::web::response::Reply;
use crate::view::web::run_view::RunView;
use crate::view::web::site::Site;
use crate::view::web::url::Address;

#[derive(Template)]
#[template(path = "run.html", config = "src/view/web/askama.toml")]
struct RunPage<'a> {
    shown: &'a RunView,
    heading: Heading<'a>,
    /// Each with what follows the run's address.
    tabs: Vec<(&'a str, &'a str)>,
    tab: &'a str,
    /// This and `content` are rendered by templates.
    lead: String,
    filters: Option<Filters<'a>>,
    content: String,
}

pub fn page(site: &Site, id: &str, rest: &[&str], address: &Address) -> Reply<Page> {
    // Before the catalog is locked, so that a large record holds up no other page.
    let shown = site.open(id)?;
    let catalog = &*site.catalog()?;
    let mut page = match rest {
        ["tests", path @ ..] => result::test(catalog, &shown, &address.test_path(path), address),
        ["services", position] => result::service(&shown, position),
        _ => tab(site, catalog, &shown, rest.first().unwrap_or(&""), address),
    }?;
    page.is_watched = shown.is_live;
    Ok(page)
}

fn tab(
    site: &Site,
    catalog: &Catalog,
    shown: &RunView,
    tab: &str,
    address: &Address,
) -> Reply<Page> {
    let is_merged = shown.record().merged.is_some();
    let tabs = [
        Some(("Results", "")),
        is_merged.then_some(("Legs", "legs")),
        Some(("Timeline", "timeline")),
        (!shown.is_live).then_some(("Compare", "compare")),
        Some(("Details", "details")),
    ];
    let tabs: Vec<_> = tabs.into_iter().flatten().collect();
    let tab = if tabs.iter().any(|(_, known)| *known == tab) { tab } else { "" };
    let states = shown.tally.keys().map(|state| (state.key(), state.words()));
    let filters = Filters::new(address, "Filter tests")
        .menu("status", "Any status", states)
        .menu("leg", "All legs", shown.legs().iter().map(|leg| (&leg.id, leg.title())))
        .menu("under", "All groups", [("", ""); 0]);
    let (mut lead, mut filters) = (String::new(), Some(filters));
    let content = match tab {
        "legs" => Grid::of(shown, address).render()?,
        "timeline" => Lanes::of(shown, address).render()?,
        "compare" => {
            filters = Some(compare::choice(catalog, shown, address));
            compare::render(site, catalog, shown, address)?
        }
        "details" => {
            filters = None;
            Details::of(shown).render()?
        }
        _ => {
            // Until something fails, a run in progress has nothing to explain.
            if !shown.is_live || shown.tally.keys().any(|state| state.is_bad()) {
                lead = Problems::of(shown, &shown.explanation(catalog)).render()?;
            }
            Tree::of(shown, address).render()?
        }
    };
    let heading = Heading::of(shown, catalog);
    let title = format!("{} {}", shown.state().words(), shown.id);
    Page::new("runs", title, &RunPage { shown, heading, tabs, tab, lead, filters, content })
}
