//! What `log.js` asks for: a piece of a log, and the next line with a text.

use std::io;

use askama::Template;
use axum::Json;
use axum::response::{Html, IntoResponse};
use serde::Serialize;

use crate::view::web::parts::log::{Lines, PIECE_LINES};

use crate::store::journal::JOURNAL_FILE;
use crate::store::run::file_in;
use crate::view::log::{Direction, Log, Query};
use crate::view::web::response::{HttpError, Reply};
use crate::view::web::site::Site;
use crate::view::web::url::Address;

/// In a larger log, hits are stepped through without being counted.
const COUNTED_BYTES: u64 = 4 << 20;

#[derive(Default, Serialize)]
struct Found {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resume: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
}

/// With whether its run is in progress; only then may there be no log yet.
fn open(site: &Site, id: &str, address: &Address) -> Reply<(Option<Log>, bool)> {
    let directory = site.history.run_directory(&site.resolve(id)?);
    let is_live = directory.join(JOURNAL_FILE).exists();
    match file_in(&directory, address.get("file")) {
        Some(path) => Ok((Some(Log::open(&path)?), is_live)),
        None if is_live => Ok((None, is_live)),
        None => Err(HttpError::missing("the run has no such log")),
    }
}

pub fn piece(site: &Site, id: &str, address: &Address) -> Reply {
    let (log, is_live) = open(site, id, address)?;
    let read = |log: Log| {
        let piece = match address.number("after") {
            Some(offset) => log.after(offset, PIECE_LINES)?,
            None => log.before(address.number("before").unwrap_or(u64::MAX), PIECE_LINES)?,
        };
        Lines::of(&log, &piece, Query::new(address.get("find")).as_ref())
    };
    let mut lines = log.map(read).transpose()?.unwrap_or_default();
    lines.is_growing = is_live;
    Ok(Html(lines.render()?).into_response())
}

pub fn find(site: &Site, id: &str, address: &Address) -> Reply {
    let found = match (open(site, id, address)?.0, Query::new(address.get("find"))) {
        (Some(log), Some(query)) => next_hit(&log, &query, address)?,
        _ => Found::default(),
    };
    Ok(Json(found).into_response())
}

fn next_hit(log: &Log, query: &Query, address: &Address) -> io::Result<Found> {
    let (direction, from) = match (address.get("back"), address.number("from")) {
        ("true", from) => (Direction::Backward, from.unwrap_or(u64::MAX)),
        (_, Some(from)) if address.get("skip") == "true" => {
            (Direction::Forward, log.after(from, 1)?.end)
        }
        (_, from) => (Direction::Forward, from.unwrap_or(0)),
    };
    let hits = log.search(query, from, direction, 1)?;
    let mut found =
        Found { line: hits.lines.first().copied(), resume: hits.resume, ..<_>::default() };
    if let Some(line) = found.line.filter(|_| log.length() <= COUNTED_BYTES) {
        let all = log.search(query, 0, Direction::Forward, usize::MAX)?.lines;
        found.index = Some(all.partition_point(|hit| *hit <= line));
        found.total = Some(all.len());
    }
    Ok(found)
}
