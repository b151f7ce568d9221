//! Finds credentials inside a value: in URLs, DSNs, parameters and JSON documents.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::classify::{
    MIN_RANDOM_LENGTH, is_credential_name, is_ordinary_setting, is_path, is_placeholder, is_random,
    is_word,
};

/// A user name of this length in mixed case is a token.
const MIN_USERINFO_TOKEN_LENGTH: usize = 20;

/// The passwords of the URLs and DSNs in `value`, and its parameters and JSON members with a
/// credential's name (`?token=…`, `Password=…;`). Each is returned as written and percent-decoded.
pub(super) fn find_credentials(value: &str) -> Vec<String> {
    let mut found = Vec::new();
    let is_json = value.trim_start().starts_with(['{', '[']);
    match is_json.then(|| serde_json::from_str(value)) {
        Some(Ok(document)) => collect_from_json("", &document, &mut found),
        _ => collect_from_text(value, &mut found),
    }
    found
}

/// The part of an `Authorization` header's value after the scheme.
pub(super) fn find_authorization_token(value: &str) -> Option<&str> {
    let mut words = value.split_whitespace().rev();
    let (token, scheme) = (words.next()?, words.next()?);
    let is_scheme = ["Bearer", "Basic", "Token"].iter().any(|it| it.eq_ignore_ascii_case(scheme));
    (is_scheme && !is_placeholder(token) && !is_word(token)).then_some(token)
}

fn collect_from_json(name: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            if is_credential_parameter(name, text) && !is_placeholder(text) {
                found.push(text.clone());
                found.extend(find_authorization_token(text).map(str::to_owned));
            }
            found.extend(find_credentials(text));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_from_json(name, item, found)),
        Value::Object(members) => {
            members.iter().for_each(|(name, member)| collect_from_json(name, member, found));
        }
        _ => {}
    }
}

fn collect_from_text(text: &str, found: &mut Vec<String>) {
    let url_passwords = text.split("://").skip(1).filter_map(find_url_password);
    let dsn_passwords = text.split_whitespace().filter_map(find_dsn_password);
    let parameters = text.split(['?', '&', ';', ' ', '\n']).filter_map(|parameter| {
        let (name, value) = parameter.split_once('=')?;
        let value = value.trim_matches(['"', '\'']);
        is_credential_parameter(name, value).then_some(value)
    });
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let credentials = url_passwords.chain(dsn_passwords).chain(parameters);
    let credentials = credentials.filter(|text| !is_placeholder(text));
    found.extend(credentials.flat_map(|text| [text.to_owned(), decode(text)]));
}

fn is_credential_parameter(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    match name.as_str() {
        // `key=…` usually selects a record.
        "key" => is_random(value),
        _ if name == "sig" || name.ends_with("signature") => {
            value.len() >= MIN_RANDOM_LENGTH && !is_word(value)
        }
        _ => {
            name.chars().all(is_name_character)
                && is_credential_name(&name)
                && !is_path(value)
                && !is_ordinary_setting(&name, value)
        }
    }
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

/// `rest` follows `://`. A URL parser would reject the unescaped `/`, `#` and `@` that people put
/// in passwords, and lists of hosts.
fn find_url_password(rest: &str) -> Option<&str> {
    let url = rest.split(char::is_whitespace).next()?;
    let first_at = url.find('@')?;
    let authority_end = url[first_at..].find(['/', '?']).map_or(url.len(), |end| first_at + end);
    let userinfo = &url[..url[..authority_end].rfind('@')?];
    let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
    // The `@` is in the path or query, as in `registry:4873/@scope/package`.
    let follows_port = password
        .split_once(['/', '?'])
        .is_some_and(|(port, _)| port.parse::<u16>().is_ok() || port.starts_with('<'));
    if user.contains(['/', '?', '[']) || follows_port {
        return None;
    }
    if is_placeholder(password) {
        // `https://TOKEN@host` and `https://TOKEN:x-oauth-basic@host`
        let is_token = user.len() >= MIN_USERINFO_TOKEN_LENGTH
            && user.contains(char::is_lowercase)
            && user.matches(char::is_uppercase).count() * 5 >= user.len();
        return (is_token || is_random(user)).then_some(user);
    }
    (password != user || !is_word(user)).then_some(password)
}

/// `user:password@address` without a scheme. The form of the address tells it from
/// `image:tag@sha256:…` and `npm:package@1.0`.
fn find_dsn_password(word: &str) -> Option<&str> {
    let (userinfo, address) = word.rsplit_once('@')?;
    let (user, password) = userinfo.split_once(':')?;
    let authority = address.split(['/', '?', '"', '\'']).next()?;
    let is_address = ["tcp(", "tcp4(", "tcp6(", "unix(", "(", "/"]
        .iter()
        .any(|prefix| address.starts_with(prefix))
        || authority
            .rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_ok() || port.starts_with('<'));
    let is_password = !userinfo.contains("://") && (password != user || !is_word(user));
    (is_address && is_password).then_some(password)
}
