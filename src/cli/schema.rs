//! `testfile schema`.

use anyhow::Result;

use crate::document::schema::schema;
use crate::view::output;

pub fn run() -> Result<()> {
    output::print(&format!("{:#}\n", schema()))
}
