//! The web viewer: REST routes, pages rendered on the server, and the one-file report.
//!
//! Everything in a run may come from a stranger. Templates escape all of it; `|safe` is only for
//! other templates and our own assets.

mod api;
mod events;
mod format;
mod pages;
mod parts;
mod report;
mod response;
mod run_view;
mod server;
mod site;
mod url;

pub use report::render as render_report;
pub use server::serve;
pub use site::Site;

const STYLES: &str = concat!(include_str!("assets/base.css"), include_str!("assets/parts.css"));
