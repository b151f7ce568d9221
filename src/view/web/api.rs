//! The REST routes below `/api`.

use std::io::{self, BufWriter, Seek};

use axum::Json;
use axum::response::IntoResponse;
use serde_json::json;
use tokio_util::io::SyncIoBridge;

use super::response::{self, HttpError, JSON, Reply, TEXT};
use super::site::Site;
use super::url::Address;
use crate::analysis::run_set::RunSet;
use crate::analysis::transcript::Transcript;
use crate::analysis::{lookup, results};
use crate::store::names;
use crate::store::run::file_in;

pub fn answer(site: &Site, route: &[&str], address: &Address) -> Reply {
    Ok(match route {
        ["summary"] => {
            let runs = site.catalog()?.runs.len();
            let base = site.history.project_directory().to_string_lossy();
            let name = site.name.as_ref().map(|name| ("name", json!(name)));
            let facts = name.into_iter().chain([("baseDir", json!(base)), ("runs", json!(runs))]);
            Json(facts.collect::<serde_json::Value>()).into_response()
        }
        ["runs"] => {
            // Through a file, so that neither memory nor the catalog waits for a slow reader.
            let mut file = tempfile::tempfile()?;
            let catalog = site.catalog()?;
            catalog.write_records(&catalog.all(), &mut BufWriter::with_capacity(1 << 18, &file))?;
            file.rewind()?;
            response::stream(tokio::fs::File::from_std(file), JSON)
        }
        ["runs", id] => {
            let shown = site.open(id)?;
            // Its record so far calls every unfinished test aborted.
            if shown.is_live {
                return Err(HttpError::missing(format!("the run {} is not finished", shown.id)));
            }
            Json(&shown.run.record).into_response()
        }
        ["runs", id, "log"] => log(site, id, address)?,
        ["runs", id, "artifacts", segments @ ..] => artifact(site, id, segments)?,
        ["results"] => {
            let catalog = site.catalog()?;
            Json(json!({"tests": results::totals(&RunSet::all(&catalog))})).into_response()
        }
        _ => return Err(HttpError::missing("there is no such route")),
    })
}

fn log(site: &Site, id: &str, address: &Address) -> Reply {
    let shown = site.open(id)?;
    let record = &shown.run.record;
    let (name, log) = match (address.get("test"), address.get("service")) {
        ("", "") => {
            let mut transcript = Transcript::of(&shown.run);
            if transcript.is_empty() {
                return Err(HttpError::missing(format!("the run {} has no logs", shown.id)));
            }
            let (reader, writer) = tokio::io::duplex(256 << 10);
            let mut writer = BufWriter::with_capacity(256 << 10, SyncIoBridge::new(writer));
            tokio::task::spawn_blocking(move || io::copy(&mut transcript, &mut writer));
            return Ok(response::stream(reader, TEXT));
        }
        ("", name) => {
            let named = record.services.iter().filter(|service| service.name == name);
            let service = named.min_by_key(|it| (it.log.is_none(), !it.has_failed()));
            (name, service.and_then(|service| service.log.as_ref()))
        }
        (path, _) => {
            (path, lookup::test(record, path, &[]).map_err(HttpError::missing)?.log.as_ref())
        }
    };
    let file = log.and_then(|log| shown.run.file(log));
    response::file(&file.ok_or_else(|| HttpError::missing(format!("`{name}` has no log")))?, TEXT)
}

fn artifact(site: &Site, id: &str, segments: &[&str]) -> Reply {
    let is_plain = |segment: &&str| names::is_plain(segment) && !segment.contains('\\');
    if segments.is_empty() || !segments.iter().all(is_plain) {
        return Err(HttpError::malformed("the path must lead to a file inside the run's folder"));
    }
    let reference = segments.join("/");
    let file = file_in(&site.history.run_directory(&site.resolve(id)?), &reference);
    let file =
        file.ok_or_else(|| HttpError::missing(format!("the run has no file {reference}")))?;
    response::file(&file, response::content_type(&reference))
}
