//! What names and commands say about a script, a target or a job.

/// Such a script never ends, or changes something.
#[rustfmt::skip]
const NO_CHECK: [&str; 32] = [
    "accept", "bless", "clean", "debug", "deploy", "deps", "dev", "down", "fix", "gen", "generate",
    "init", "install", "interactive", "open", "prepare", "publish", "push", "pypi", "record",
    "reset", "serve", "server", "setup", "start", "stop", "testpypi", "ui", "up", "update",
    "upload", "watch",
];
/// Such a script runs the tests again in another way.
const REPEATS: [&str; 10] =
    ["all", "browser", "ci", "cov", "cover", "coverage", "html", "only", "report", "verbose"];
#[rustfmt::skip]
const SHIPS: [&str; 10] =
    ["bump", "cd", "deploy", "deployment", "pages", "publish", "push", "release", "upload", "pypi"];
const LOOKALIKES: [&str; 6] = ["attest", "checkout", "checksum", "checksums", "contest", "latest"];

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

pub fn has_word(text: &str, wanted: &[&str]) -> bool {
    words(text).iter().any(|word| wanted.contains(&word.as_str()))
}

/// Whether the words of `phrase` follow each other in `code`: `$(GO) test` mentions `go test`.
pub fn mentions(code: &str, phrase: &str) -> bool {
    let wanted = words(phrase);
    !wanted.is_empty() && words(code).windows(wanted.len()).any(|window| window == wanted)
}

pub fn sounds_like_check(name: &str) -> bool {
    let stems = ["test", "lint", "check", "verify", "e2e"];
    words(name).iter().any(|word| {
        !LOOKALIKES.contains(&word.as_str()) && stems.iter().any(|stem| word.contains(stem))
    })
}

pub fn is_no_check(name: &str) -> bool {
    has_word(name, &NO_CHECK)
}

pub fn is_repeat(name: &str) -> bool {
    has_word(name, &REPEATS)
}

pub fn is_fast(name: &str) -> bool {
    has_word(name, &["clippy", "fmt", "lint", "typecheck", "vet"])
}

pub fn sounds_like_shipping(name: &str) -> bool {
    has_word(name, &SHIPS)
}

pub fn watches(code: &str) -> bool {
    code.split_whitespace().any(|word| ["--watch", "--watchAll"].contains(&word))
}

/// Whether code seems to format or fix the sources in place.
pub fn rewrites(code: &str) -> bool {
    let has_flag = |flags: &[&str]| code.split_whitespace().any(|word| flags.contains(&word));
    let formatters = ["go fmt", "cargo fmt", "ruff format", "black", "isort", "terraform fmt"];
    let formats = formatters.iter().any(|formatter| mentions(code, formatter));
    has_flag(&["--write", "--fix"])
        || has_flag(&["-w"]) && has_word(code, &["gofmt", "gofumpt", "goimports", "shfmt"])
        || formats && !has_word(code, &["check", "diff"])
}

/// A name that the Testfile takes for a port or a service.
pub fn identifier(name: &str, extra: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || extra.contains(c) { c } else { '_' };
    let name: String = name.chars().map(keep).collect();
    match name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        true => name,
        false => format!("_{name}"),
    }
}

/// `name`, or the first of `name_2`, `name_3`, … that is free.
pub fn unique(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    std::iter::once(name.to_owned())
        .chain(numbered)
        .find(|name| !is_taken(name))
        .unwrap_or_default()
}
