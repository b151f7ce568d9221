//! Sets of environment variables: the host's, and those built for tests.

use std::collections::BTreeMap;

/// Names are looked up without regard to case on Windows.
#[derive(Clone, Debug, Default)]
pub struct Env {
    variables: BTreeMap<String, String>,
    /// Forwarded only by name.
    withheld: Vec<String>,
}

impl Env {
    pub fn of_host() -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
        Self { variables: variables.collect(), withheld: Vec::new() }
    }

    fn spelling<'a>(&'a self, name: &'a str) -> &'a str {
        let known = cfg!(windows)
            .then(|| self.variables.keys().find(|known| known.eq_ignore_ascii_case(name)));
        known.flatten().map_or(name, String::as_str)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(self.spelling(name)).map(String::as_str)
    }

    pub fn non_empty(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.insert(self.spelling(name).to_owned(), value.into());
    }

    /// Sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The variables whose names start with `prefix`, without it.
    pub fn below<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.iter().filter_map(move |(name, value)| {
            Some((name.strip_prefix(prefix).filter(|rest| !rest.is_empty())?, value))
        })
    }

    pub fn withhold_from_wildcards(&mut self, is_withheld: impl Fn(&str) -> bool) {
        self.withheld = self.variables.keys().filter(|name| is_withheld(name)).cloned().collect();
    }

    /// Takes over the host's variables that a `forwardEnv` pattern names.
    pub fn forward(&mut self, host: &Env, patterns: &[String]) {
        for pattern in patterns {
            if let Some(value) = host.get(pattern) {
                self.set(pattern, value);
            }
            for (name, value) in host.iter().filter(|(name, _)| fits_wildcards(pattern, name)) {
                if !host.withheld.iter().any(|withheld| withheld == name) {
                    self.set(name, value);
                }
            }
        }
    }
}

/// What every test gets from the host.
pub fn is_essential(name: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 17] = [
        "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TMP", "TEMP", "LANG", "TZ", "XDG_RUNTIME_DIR",
        "SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "LOCALAPPDATA",
    ];
    name.starts_with("LC_") || is_among(&NAMES, name) || describes_windows(name)
}

/// The essential variables that change what a program computes, and so belong in a cache key.
pub fn affects_results(name: &str) -> bool {
    name.starts_with("LC_") || is_among(&["PATH", "LANG", "TZ"], name)
}

/// On Windows, what programs need to find the system, the user's folders and toolchains.
pub fn describes_windows(name: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 26] = [
        "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "OS", "PSMODULEPATH",
        "NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE",
        "USERNAME", "USERDOMAIN", "LOGONSERVER", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA",
        "PUBLIC", "ALLUSERSPROFILE", "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432",
        "COMMONPROGRAMFILES", "COMMONPROGRAMFILES(X86)", "COMMONPROGRAMW6432",
    ];
    cfg!(windows) && is_among(&NAMES, name)
}

/// By this system's rule for letter case.
pub fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| *known == name || cfg!(windows) && known.eq_ignore_ascii_case(name))
}

fn fits_wildcards(pattern: &str, name: &str) -> bool {
    #[cfg(windows)]
    let (pattern, name) = (&pattern.to_ascii_uppercase(), &name.to_ascii_uppercase());
    let Some((first, pattern)) = pattern.split_once('*') else { return false };
    let (middle, last) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let inner = name.strip_circumfix(first, last);
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}
