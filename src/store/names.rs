//! File names that are readable, distinct, and valid on every platform and in a CI artifact.

use std::collections::{HashMap, HashSet};

const MAX_SLUG_LEN: usize = 60;
const MAX_SEGMENT_LEN: usize = 120;

/// The end of `name` in lower-case words, then `number`, which makes it distinct.
pub fn slug(name: &str, number: usize) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let readable = words.join("-").to_lowercase();
    let end = readable[readable.len().saturating_sub(MAX_SLUG_LEN)..].trim_start_matches('-');
    format!("{}-{number}", if end.is_empty() { "test" } else { end })
}

/// Gives relative paths their stored names. No two differ only in letter case.
#[derive(Default)]
pub struct StoredNames {
    by_original: HashMap<String, String>,
    taken: HashSet<String>,
}

impl StoredNames {
    pub fn assign(&mut self, original: &str) -> String {
        if let Some(known) = self.by_original.get(original) {
            return known.clone();
        }
        let (directory, name) = match original.rsplit_once('/') {
            Some((directory, name)) => (self.assign(directory) + "/", name),
            None => (String::new(), original),
        };
        let (stem, extension) = portable(name);
        let candidate = |number: usize| match number {
            1 => format!("{directory}{stem}{extension}"),
            _ => format!("{directory}{stem}-{number}{extension}"),
        };
        let stored = (1..)
            .map(candidate)
            .find(|name| self.taken.insert(name.to_lowercase()))
            .unwrap_or_default();
        self.by_original.insert(original.to_owned(), stored.clone());
        stored
    }
}

/// Whether `name` is one entry of a folder on this platform: no path, device or stream.
pub fn is_plain(name: &str) -> bool {
    let (stem, extension) = portable(name);
    let is_special = matches!(name, "" | "." | "..") || name.contains(['/', '\0']);
    !is_special && name.len() <= 255 && (cfg!(unix) || stem + &extension == name)
}

/// The stem and the extension with its dot.
fn portable(name: &str) -> (String, String) {
    let name = name.replace(|c: char| c.is_control() || r#"<>:"|?*\"#.contains(c), "_");
    let kept = name.trim_end_matches(['.', ' ']);
    let name =
        kept.to_owned() + &"_".repeat((name.len() - kept.len()).max(usize::from(name.is_empty())));
    let dot =
        name.rfind('.').filter(|&dot| dot > 0 && name.len() - dot <= 16).unwrap_or(name.len());
    let stem = &name[..name.floor_char_boundary(dot.min(MAX_SEGMENT_LEN))];
    let device = stem.split('.').next().unwrap_or_default().trim_end().to_lowercase();
    let is_device = matches!(
        device.as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    );
    let stem = if dot == name.len() { stem.trim_end_matches(['.', ' ']) } else { stem };
    (
        if is_device || stem.is_empty() { format!("_{stem}") } else { stem.to_owned() },
        name[dot..].to_owned(),
    )
}
