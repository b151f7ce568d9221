//! The address of a request, and those of the pages. All that a page shows follows from its own.

use axum::extract::Query;
use axum::http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default)]
pub struct Address {
    segments: Vec<String>,
    query: Vec<(String, String)>,
}

impl Address {
    pub fn of(uri: &Uri) -> Self {
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        Self {
            segments: uri.path().split('/').skip(1).map(decode).collect(),
            query: Query::try_from_uri(uri).map_or_default(|Query(pairs)| pairs),
        }
    }

    pub fn segments(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    /// Empty if it is not given.
    pub fn get(&self, name: &str) -> &str {
        self.query.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        let given = self.query.iter().filter(|(key, value)| key == name && !value.is_empty());
        given.map(|(_, value)| value.clone()).collect()
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name).parse().ok()
    }

    /// The test's path that `segments` spell, unless the query had to.
    pub fn test_path(&self, segments: &[&str]) -> String {
        self.all("path").pop().unwrap_or_else(|| segments.join("/"))
    }

    /// This address with one value changed, back on the first page.
    pub fn with(&self, name: &str, value: &str) -> String {
        let kept = self.query.iter().filter(|(key, _)| key != name && key != "page");
        let pairs = kept.map(|(key, value)| (&**key, &**value)).chain([(name, value)]);
        let given = pairs.filter(|(_, value)| !value.is_empty());
        let pairs: Vec<_> = given.map(|(key, value)| encode(key) + "=" + &encode(value)).collect();
        format!("?{}", pairs.join("&"))
    }
}

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn encode_path(path: &str) -> String {
    path.split('/').map(encode).collect::<Vec<_>>().join("/")
}

pub fn run(id: &str) -> String {
    format!("/runs/{}", encode(id))
}

/// A test's history.
pub fn test(path: &str) -> String {
    // A browser resolves such segments, however they are encoded.
    if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
        return format!("/tests/-?path={}", encode(path));
    }
    format!("/tests/{}", encode_path(path))
}

/// `position` in the record tells one leg's result from another's.
pub fn result(id: &str, path: &str, position: Option<usize>) -> String {
    let address = run(id) + &test(path);
    let joint = if address.contains('?') { '&' } else { '?' };
    position.map_or_else(|| address.clone(), |at| format!("{address}{joint}result={at}"))
}

pub fn file(id: &str, reference: &str) -> String {
    format!("/api{}/artifacts/{}", run(id), encode_path(reference))
}
