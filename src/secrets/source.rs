//! Masks input that an error quotes because it could not be parsed.

use super::classify;
use super::embedded::is_name_character;
use super::masker::Masker;
use super::registry::SecretRegistry;

/// Bounds the work for a document on one line.
const MAX_CANDIDATE_COUNT: usize = 1000;

/// Masks the credentials in `source`, lines of YAML or shell code that may be invalid.
pub fn build_source_masker(source: &str) -> Masker {
    let mut registry = SecretRegistry::default();
    for line in source.lines() {
        registry.add_variables(find_credential_assignments(line).take(MAX_CANDIDATE_COUNT));
        registry.add_variables([("", line)]);
        let words = line.split(|character| !is_name_character(character) || character == '.');
        for word in words.filter(|word| classify::is_random(word)).take(MAX_CANDIDATE_COUNT) {
            registry.add_secret(word);
        }
    }
    registry.masker()
}

/// The leading name of a malformed `NAME=VALUE` argument; `…` replaces what may be the value.
pub fn redact_argument(argument: &str) -> String {
    let name = argument.split(|character| !is_name_character(character)).next().unwrap_or_default();
    let ellipsis = if name.len() < argument.len() { "…" } else { "" };
    build_source_masker(name).text(name) + ellipsis
}

/// Each `NAME: value` and `NAME=value` in `line` whose name is a credential's.
fn find_credential_assignments(line: &str) -> impl Iterator<Item = (&str, &str)> {
    let flow_start = line.find(['{', '[']).unwrap_or(line.len());
    line.match_indices([':', '=']).filter_map(move |(index, separator)| {
        let before = line[..index].trim_end_matches(['"', '\'', ' ']);
        let name = before.rsplit(|character| !is_name_character(character)).next()?;
        let rest = line[index + 1..].trim_start();
        // The `secrets` key lists names, and a template is a reference.
        if name == "secrets" || !classify::is_credential_name(name) || rest.starts_with("${{") {
            return None;
        }
        let value = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split(quote).next(),
            _ if separator == "=" => rest.split_whitespace().next(),
            _ if flow_start < index => rest.split([',', '}']).next(),
            _ => rest.split(" #").next(),
        };
        Some((name, value?))
    })
}
