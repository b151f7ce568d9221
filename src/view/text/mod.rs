//! What the commands on recorded runs print for people.

pub mod diff;
pub mod explain;
pub mod repro;
pub mod run;
pub mod runs;
pub mod suite;

use console::{Alignment, measure_text_width, pad_str};

use crate::analysis::catalog::Summary;
use crate::model::record::{Status, Time};
use crate::terminal::style::Palette;
pub use crate::text::millis as duration;

/// Of a log line that is quoted.
const MAX_LINE_LEN: usize = 400;

/// In UTC.
pub fn time(time: Time) -> String {
    time.0.strftime("%F %T").to_string()
}

/// The leaves of `run`, such as `3 passed, 1 failed (1 tolerated)`.
pub fn counts(run: &Summary, palette: Palette) -> String {
    let describe = |status: Status| {
        let count = format!("{} {}", run.leaf_counts.get(&status)?, status.name());
        let tolerated = (status == Status::Failed && run.tolerated_count > 0)
            .then(|| format!(" ({} tolerated)", run.tolerated_count));
        Some(palette.status(status, count) + &tolerated.unwrap_or_default())
    };
    let order = [Status::Passed, Status::Failed, Status::Aborted, Status::Skipped];
    let parts: Vec<_> = order.into_iter().filter_map(describe).collect();
    if parts.is_empty() { "no tests".to_owned() } else { parts.join(", ") }
}

/// Pads cells, which may be coloured, into columns. Those in `numbers` are set to the right.
pub fn table<const N: usize>(rows: &[[String; N]], numbers: &[usize]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let mut out = String::new();
    for row in rows {
        for (column, cell) in row.iter().enumerate().filter(|(column, _)| widths[*column] > 0) {
            let side = if numbers.contains(&column) { Alignment::Right } else { Alignment::Left };
            out += &pad_str(cell, if column + 1 < N { widths[column] } else { 0 }, side, None);
            out += "  ";
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    out
}
