//! The viewer's pages: which address leads to which, and the frame around them.

mod compare;
mod history;
mod log;
mod result;
mod run;
mod runs;
mod tests;

use askama::Template;
use axum::response::{Html, IntoResponse};

use super::response::{HttpError, Reply};
use super::site::Site;
use super::url::Address;

#[derive(Default)]
struct Page {
    title: String,
    /// Its link in the top bar is the current one.
    section: &'static str,
    /// It changes with the history.
    is_watched: bool,
    /// The error message of a refused request.
    notice: String,
    /// Rendered by a template.
    body: String,
}

#[derive(Template)]
#[template(path = "frame.html", config = "src/view/web/askama.toml")]
struct Frame {
    name: String,
    page: Page,
}

impl Page {
    fn new(section: &'static str, title: impl Into<String>, body: &impl Template) -> Reply<Self> {
        let (title, body) = (title.into(), body.render()?);
        Ok(Self { title, section, is_watched: true, notice: String::new(), body })
    }
}

pub fn answer(site: &Site, route: &[&str], address: &Address) -> Reply {
    let page = match route.trim_suffix(&[""]) {
        ["runs", id, "piece"] => return log::piece(site, id, address),
        ["runs", id, "find"] => return log::find(site, id, address),
        ["runs", id, rest @ ..] => run::page(site, id, rest, address),
        ["tests" | "results"] => tests::page(site, address),
        ["tests" | "results", path @ ..] => history::page(site, &address.test_path(path), address),
        ["flaky"] => tests::flaky_page(site, address),
        _ => runs::page(site, address),
    };
    let frame = |page| Frame { name: site.title(), page }.render().map(Html);
    Ok(match page {
        Ok(page) => frame(page)?.into_response(),
        Err(HttpError { status, message }) => {
            let title = status.canonical_reason().unwrap_or_default().to_owned();
            (status, frame(Page { title, notice: message, ..Page::default() })?).into_response()
        }
    })
}
