//! Heuristics that tell credentials from ordinary settings, by name and by value.

use std::net::IpAddr;

const MIN_TOKEN_LENGTH: usize = 24;
pub(super) const MIN_RANDOM_LENGTH: usize = 16;

/// What the name of a variable says about its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NameKind {
    Ordinary,
    /// Describes a credential, as `TOKEN_URL` does. Only a random value is secret.
    CredentialSetting,
    Credential,
}

pub fn is_credential_name(name: &str) -> bool {
    classify_name(name) == NameKind::Credential
}

pub(super) fn classify_name(name: &str) -> NameKind {
    const SUBSTRINGS: [&str; 5] = ["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "CREDENTIAL"];
    #[rustfmt::skip]
    const WORDS: [&str; 11] = [
        "PWD", "PW", "KEYS", "PIN", "SALT", "PAT", "JWT", "CREDS", "COOKIE", "BEARER", "WEBHOOK",
    ];
    const WORD_SUFFIXES: [&str; 4] = ["TOKEN", "TOKENS", "PASS", "KEY"];
    #[rustfmt::skip]
    const NAME_SUFFIXES: [&str; 9] = [
        "AUTH", "AUTHORIZATION", "AUTH_IDENT", "AUTH_CONFIG", "AUTH_JSON", "AUTH_HEADER", "AUTHORIZATION_HEADER",
        "DSN", "_SK",
    ];
    const ORDINARY_WORDS: [&str; 6] =
        ["BYPASS", "COMPASS", "ASKPASS", "MONKEY", "HOTKEY", "PUBKEY"];
    #[rustfmt::skip]
    const PUBLIC_KEY_QUALIFIERS: [&str; 14] = [
        "CACHE", "RESTORE", "SORT", "PARTITION", "PRIMARY", "FOREIGN", "ROUTING", "IDEMPOTENCY", "PROJECT",
        "OBJECT", "PUBLIC", "PUBLISHABLE", "JOB", "STEP",
    ];
    #[rustfmt::skip]
    const SETTING_WORDS: [&str; 36] = [
        "FILE", "PATH", "DIR", "DIRECTORY", "SOCK", "URL", "URI", "ENDPOINT", "HOST", "PORT", "DOMAIN", "NAME", "ID",
        "USER", "USERNAME", "TYPE", "MODE", "METHOD", "ALGORITHM", "FORMAT", "PREFIX", "HEADER", "PROVIDER", "BACKEND",
        "HELPER", "REGION", "ISSUER", "AUDIENCE", "TTL", "TIMEOUT", "EXPIRY", "LIFETIME", "LENGTH", "SIZE", "LIMIT",
        "VERSION",
    ];
    let name = name.to_ascii_uppercase();
    if name == "PWD" || name.starts_with("TESTFILE_MATRIX_") {
        return NameKind::Ordinary;
    }
    if NAME_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) {
        return NameKind::Credential;
    }
    let words = split_words(&name);
    let is_credential_word = |(index, word): (usize, &&str)| match *word {
        "KEY" | "KEYS" if index > 0 => !PUBLIC_KEY_QUALIFIERS.contains(&words[index - 1]),
        _ if ORDINARY_WORDS.contains(word) => false,
        _ => WORDS.contains(word) || WORD_SUFFIXES.iter().any(|suffix| word.ends_with(suffix)),
    };
    let mentions_credential = SUBSTRINGS.iter().any(|part| name.contains(part))
        || words.iter().enumerate().any(is_credential_word);
    match words.last() {
        _ if !mentions_credential => NameKind::Ordinary,
        Some(word) if SETTING_WORDS.contains(word) => NameKind::CredentialSetting,
        _ => NameKind::Credential,
    }
}

fn split_words(name: &str) -> Vec<&str> {
    let words = name.split(|character: char| !character.is_ascii_alphabetic());
    words.filter(|word| !word.is_empty()).collect()
}

/// Whether `value` shows that a credential's name is used in another sense, as in
/// `MAX_TOKEN=128000` and `AUTH_HEADER=X-Api-Key`.
pub(super) fn is_ordinary_setting(name: &str, value: &str) -> bool {
    const QUANTITY_WORDS: [&str; 8] =
        ["MAX", "MIN", "NUM", "COUNT", "TOTAL", "LIMIT", "BUDGET", "TOKENS"];
    let name = name.to_ascii_uppercase();
    let words = split_words(&name);
    let is_quantity =
        value.parse::<u32>().is_ok() && words.iter().any(|word| QUANTITY_WORDS.contains(word));
    let is_header_name = words.last() == Some(&"HEADER")
        && value.split('-').all(|part| part.get(1..).is_some_and(is_word) || part == "API");
    is_quantity || is_header_name
}

/// Whether `value` is a UUID or a hash, and `name` says that it identifies something.
pub(super) fn is_public_identifier(name: &str, value: &str) -> bool {
    #[rustfmt::skip]
    const WORDS: [&str; 12] = [
        "ID", "UUID", "GUID", "SHA", "COMMIT", "REV", "REVISION", "REF", "DIGEST", "CHECKSUM", "VERSION", "TAG",
    ];
    let name = name.to_ascii_uppercase();
    let words = split_words(&name);
    let is_identifier_name = words.last().is_some_and(|word| WORDS.contains(word))
        || matches!(words[..], [.., "GIT" | "COMMIT", "HASH"]);
    let value = value.strip_prefix("sha256:").unwrap_or(value);
    let is_uuid = value.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    // `VAULT_SECRET_ID` and `SESSION_ID` grant access.
    is_identifier_name
        && classify_name(&name) == NameKind::Ordinary
        && !words.contains(&"SESSION")
        && value.len() <= 64
        && value.bytes().all(|byte| byte.is_ascii_hexdigit() || is_uuid && byte == b'-')
}

/// Whether `name` holds the name of an account or a database.
pub(super) fn is_account_name(name: &str) -> bool {
    ["USER", "USERNAME", "_DB", "DATABASE", "DB_NAME"].iter().any(|suffix| name.ends_with(suffix))
}

/// Booleans, short numbers, loopback addresses, and names of stages and log levels.
pub(super) fn is_public_value(value: &str) -> bool {
    #[rustfmt::skip]
    const WORDS: [&str; 24] = [
        "true", "false", "localhost", "test", "tests", "testing", "development", "local", "stage", "staging", "prod",
        "production", "trace", "debug", "info", "notice", "warn", "warning", "error", "fatal", "critical", "verbose",
        "silent", "none",
    ];
    WORDS.iter().any(|word| word.eq_ignore_ascii_case(value))
        || (value.len() <= 5 && value.bytes().all(|byte| byte.is_ascii_digit()))
        || value
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// Whether `value` is a conventional stand-in for a credential. Such words occur in ordinary output.
pub(super) fn is_placeholder(value: &str) -> bool {
    #[rustfmt::skip]
    const WORDS: [&str; 34] = [
        "password", "passwd", "secret", "changeme", "changeit", "example", "sample", "default", "placeholder", "unused",
        "ignored", "disabled", "enabled", "required", "optional", "undefined", "develop", "foobar", "anonymous",
        "postgres", "postgresql", "mariadb", "mongodb", "rabbitmq", "minioadmin", "elastic", "keycloak", "clickhouse",
        "cassandra", "oracle", "localstack", "docker", "django", "x-oauth-basic",
    ];
    is_public_value(value)
        || value.len() <= 5 && is_word(value)
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(value))
        // An unexpanded reference, such as `${NPM_TOKEN}`.
        || value.starts_with("${") && value.ends_with('}')
        || is_bracketed_word(value)
}

/// A tokenizer's special token or a blank in a template: `<pad>`, `[CLS]`, `<your-token>`.
fn is_bracketed_word(value: &str) -> bool {
    let ([b'<', word @ .., b'>'] | [b'[', word @ .., b']']) = value.as_bytes() else {
        return false;
    };
    let has_only = |is_letter: fn(&u8) -> bool| {
        word.iter().all(|byte| is_letter(byte) || b"-_|/ ".contains(byte))
    };
    has_only(u8::is_ascii_lowercase) || has_only(u8::is_ascii_uppercase)
}

/// Whether `value` consists of lowercase letters and separators, as names of accounts do.
pub(super) fn is_word(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte))
}

pub(super) fn is_path(value: &str) -> bool {
    let has_drive = matches!(value.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'\\' | b'/', ..]);
    // One base64 key in 64 starts with a slash.
    let is_base64_key = value.len() >= MIN_TOKEN_LENGTH
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && is_random(value)
        && !value.split('/').nth(1).is_some_and(|name| name.len() >= 3 && is_word(name));
    // A generated password may also start with one, and then has other punctuation.
    let has_path_characters = !value.contains(['!', '#', '$', '%', '&', '*', '?', '^', '<', '|']);
    let has_path_prefix = ["./", "../", "~/"].iter().any(|prefix| value.starts_with(prefix))
        || value.starts_with('/')
            && !is_base64_key
            && (value[1..].contains('/') || !is_random(value));
    has_path_characters && (has_drive || has_path_prefix)
}

/// Whether a prefix or suffix of `value` is secret by itself. The ends of a URL, a path or a JSON
/// document are common text.
pub(super) fn is_token(value: &str) -> bool {
    value.len() >= MIN_TOKEN_LENGTH
        && value.bytes().all(|byte| byte.is_ascii_graphic())
        && !value.contains("://")
        && !value.contains("\":")
        && !is_path(value)
}

/// Whether `text` looks generated: it switches between digits, lowercase and uppercase letters
/// far more often than words and identifiers do, or it has the prefix of a well-known token type.
pub(super) fn is_random(text: &str) -> bool {
    #[rustfmt::skip]
    const TOKEN_PREFIXES: [&str; 12] = [
        "glpat-", "gldt-", "glrt-", "glptt-", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "xoxb-", "sk_live_",
        "sk_test_",
    ];
    let has_token_prefix = TOKEN_PREFIXES
        .iter()
        .any(|prefix| text.strip_prefix(prefix).is_some_and(|rest| !is_word(rest)));
    let is_switch = |pair: &[u8]| match (pair[0], pair[1]) {
        (b'a'..=b'z', b'A'..=b'Z') => true,
        (left, right) => {
            left.is_ascii_alphanumeric()
                && right.is_ascii_alphanumeric()
                && left.is_ascii_digit() != right.is_ascii_digit()
        }
    };
    let switch_count = text.as_bytes().windows(2).filter(|pair| is_switch(pair)).count();
    text.len() >= MIN_RANDOM_LENGTH && (has_token_prefix || switch_count * 6 >= text.len())
}

/// The generated parts of `value`, such as the token in `Bearer TOKEN` or in a webhook's path.
pub(super) fn find_random_parts(value: &str) -> impl Iterator<Item = &str> {
    let (text, punctuation) = match value.split_once("://") {
        Some((_, rest)) if !value.contains(char::is_whitespace) => {
            (rest.find(['/', '?']).map_or("", |index| &rest[index..]), "-_.")
        }
        _ if is_path(value) => ("", ""),
        _ => (value, "-_.+/"),
    };
    text.split(move |c: char| !c.is_ascii_alphanumeric() && !punctuation.contains(c))
        .filter(|part| is_random(part))
}
