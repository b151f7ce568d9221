//! Numbers and names as pages write them.

pub use crate::text::millis as took;

pub fn took_if(milliseconds: Option<impl Into<u64>>) -> String {
    milliseconds.map_or_default(|ms| took(ms.into()))
}

pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// `12,345`.
pub fn number(count: &usize) -> String {
    indicatif::HumanCount(*count as u64).to_string()
}

pub fn count(count: &usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if *count == 1 { "" } else { "s" })
}

/// A path's groups with their last slash, and its own name.
pub fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// For a style attribute.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// The least step that is easy to read and covers `milliseconds` in `steps`.
pub fn round_step(milliseconds: u64, steps: u64) -> u64 {
    let least = milliseconds.div_ceil(steps);
    let short = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 15_000, 30_000];
    let minutes = [1, 2, 5, 10, 15, 30].map(|minutes| minutes * 60_000);
    let hours = least.div_ceil(3_600_000).saturating_mul(3_600_000);
    short.into_iter().chain(minutes).find(|step| *step >= least).unwrap_or(hours)
}

/// A mark on an axis: `0`, `2s`, `1m30s`, `5m`.
pub fn tick(milliseconds: u64) -> String {
    let text = took(milliseconds).replace(".0s", "s").replace("m0s", "m");
    if milliseconds == 0 { "0".to_owned() } else { text }
}
