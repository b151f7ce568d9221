//! The screenshots among a test's artifacts.

use std::fs;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::model::record::TestEntry;
use crate::view::web::run_view::RunView;
use crate::view::web::{format, response};

/// Of all pictures in a report, so that it can still be mailed.
pub const REPORT_BYTES: u64 = 8 << 20;

#[derive(Template)]
#[template(path = "pictures.html", config = "src/view/web/askama.toml")]
pub struct Pictures<'a> {
    pictures: Vec<Screenshot<'a>>,
    left_out: usize,
}

struct Screenshot<'a> {
    name: &'a str,
    source: String,
    url: String,
}

impl<'a> Pictures<'a> {
    /// A report holds the files themselves, and takes their size from `room`.
    pub fn of(shown: &RunView, test: &'a TestEntry, most: usize, room: &mut u64) -> Self {
        let is_picture = |file: &&String| response::content_type(file).starts_with("image/");
        let files = test.artifacts.iter().filter(is_picture);
        let picture = |file: &'a String| {
            let (path, url) = (shown.run.file(file)?, shown.file_url(file));
            let mut source = url.clone();
            if shown.is_report {
                *room = room.checked_sub(fs::metadata(&path).ok()?.len())?;
                let content = BASE64_STANDARD.encode(fs::read(&path).ok()?);
                source = format!("data:{};base64,{content}", response::content_type(file));
            }
            Some(Screenshot { name: format::split_path(file).1, source, url })
        };
        let pictures: Vec<_> = files.clone().filter_map(picture).take(most).collect();
        Self { left_out: files.count() - pictures.len(), pictures }
    }
}
