//! Hints for an `if` that compares one of the runner's variables with a value it never has.

use crate::document::condition::Condition;
use crate::plan::scope::Scope;
use crate::text;

/// Each value of the variable, with its other common spellings in lowercase.
type Spellings = &'static [(&'static str, &'static [&'static str])];

const OS_SPELLINGS: Spellings = &[
    ("linux", &["ubuntu", "debian", "gnu/linux"]),
    ("darwin", &["macos", "mac", "osx", "macosx"]),
    ("win32", &["windows", "win", "win64", "windows_nt"]),
    ("freebsd", &[]),
];
const ARCH_SPELLINGS: Spellings = &[
    ("x64", &["x86_64", "x86-64", "amd64"]),
    ("arm64", &["aarch64", "armv8"]),
    ("ia32", &["x86", "i386", "i686", "386"]),
    ("arm", &["armv7", "armv7l", "armhf"]),
    ("ppc64", &["powerpc64", "ppc64le"]),
    ("loong64", &["loongarch64"]),
    ("riscv64", &[]),
    ("s390x", &[]),
];
const CI_SPELLINGS: Spellings = &[("1", &["true", "yes", "on"])];

/// One parenthesized hint per such comparison; empty if there is none.
pub fn describe_misspelled_constants(condition: &Condition, scope: &Scope) -> String {
    let describe = |(name, constant): (&str, &str)| {
        let spellings = match name {
            "TESTFILE_OS" => OS_SPELLINGS,
            "TESTFILE_ARCH" => ARCH_SPELLINGS,
            "CI" if scope.env.get(name) == Some("1") => CI_SPELLINGS,
            _ => return None,
        };
        let lowercase = constant.to_lowercase();
        let known = spellings.iter().find(|(_, aliases)| aliases.contains(&&*lowercase));
        let value = known
            .map(|(value, _)| *value)
            .or_else(|| text::nearest(constant, spellings.iter().map(|(value, _)| *value)))?;
        (value != constant && scope.env.get(name) != Some(constant)).then(|| {
            format!(" (the runner never sets {name} to `{constant}`; compare it with `{value}`)")
        })
    };
    condition.list_env_comparisons().into_iter().filter_map(describe).collect()
}
