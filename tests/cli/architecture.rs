//! The imports between modules agree with the table in docs/architecture.md.

use std::fs;
use std::path::{Path, PathBuf};

const UTILITY_MODULES: [&str; 5] = ["env", "fs", "git", "net", "text"];

/// Each module of the table, in order, with the modules that it may import.
fn read_allowed_imports() -> Vec<(String, Vec<String>)> {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/architecture.md");
    let parse_row = |row: &str| {
        let [module, _, imports, _] = row.strip_prefix("| `")?.split('|').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let imports = imports.split(',').map(str::trim).filter(|name| !name.is_empty());
        Some((module.trim_end_matches(['`', ' ']).to_owned(), imports.map(str::to_owned).collect()))
    };
    fs::read_to_string(page).unwrap().lines().filter_map(parse_row).collect()
}

/// Each Rust file of `src/`, with its top-level module and its text.
fn read_sources() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let paths = ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path());
    let read_source = |path: PathBuf| {
        let top_level = Path::new(path.strip_prefix(&root).unwrap().iter().next().unwrap());
        let module = top_level.file_stem().unwrap().to_str().unwrap().to_owned();
        let text = fs::read_to_string(&path).unwrap();
        (path, module, text)
    };
    paths.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(read_source).collect()
}

/// The top-level modules in each `crate::NAME` and `crate::{NAME, NAME}` of `text`.
fn list_imported_modules(text: &str) -> impl Iterator<Item = &str> {
    let paths = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split_once('}').unwrap().0.split(',').collect(),
        None => vec![rest],
    });
    let names =
        paths.filter_map(|path| path.trim().split(|c: char| !c.is_ascii_lowercase()).next());
    names.filter(|name| !name.is_empty())
}

#[test]
fn modules_import_only_what_the_table_allows() {
    let table = read_allowed_imports();
    for (path, module, text) in read_sources() {
        let row = table.iter().find(|(name, _)| *name == module);
        let is_exempt = UTILITY_MODULES.contains(&&*module) || ["lib", "main"].contains(&&*module);
        assert!(row.is_some() || is_exempt, "the table lacks the module `{module}`");
        let allowed = row.map_or(&[][..], |(_, allowed)| allowed);
        for import in list_imported_modules(&text) {
            let is_allowed = import == module
                || UTILITY_MODULES.contains(&import)
                || allowed.iter().any(|name| name == import || name == "any");
            assert!(is_allowed, "{} imports `{import}`", path.display());
        }
    }
}

#[test]
fn the_table_has_no_cycle() {
    let table = read_allowed_imports();
    assert!(table.len() > 20, "{table:?}");
    for (index, (module, allowed)) in table.iter().enumerate() {
        for import in allowed.iter().filter(|name| *name != "any") {
            let is_below = table[index + 1..].iter().any(|(name, _)| name == import);
            assert!(is_below, "`{module}` imports `{import}`, which is not below it");
        }
    }
}

#[test]
fn only_the_command_line_uses_clap() {
    for (path, module, text) in read_sources() {
        assert!(module == "cli" || !text.contains("clap::"), "{} uses clap", path.display());
    }
}
