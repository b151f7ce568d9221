//! The manual's examples work, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::Project;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = [root, &root.join("docs")].map(|directory| fs::read_dir(directory).unwrap());
    let files = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|end| end == "md"));
    pages.map(|file| (file.clone(), fs::read_to_string(file).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

#[test]
fn every_testfile_in_the_manual_is_valid() {
    let mut count = 0;
    for (_, page) in pages() {
        for block in blocks(&page, "yaml") {
            if !block.lines().any(|line| line == "version: 0") {
                serde_saphyr::from_str::<serde_json::Value>(block).expect(block);
                continue;
            }
            let project = Project::empty();
            // What the examples' globs look for.
            project.write("packages/api/package.json", "").write("tests/test_api.py", "");
            project.write("Testfile", block).testfile(&["validate"]).success();
            count += 1;
        }
    }
    assert!(count > 5);
}

#[test]
fn every_command_in_the_manual_exists_with_its_flags() {
    let project = Project::empty();
    let mut count = 0;
    for (file, page) in pages() {
        let lines = blocks(&page, "sh").into_iter().flat_map(str::lines);
        for line in lines.filter_map(|line| line.trim().strip_prefix("testfile ")) {
            let words = line.split_whitespace();
            let words: Vec<_> =
                words.take_while(|word| !["#", "--", "|", "&&", ">"].contains(word)).collect();
            let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric());
            let names: Vec<_> = words.iter().copied().take(2).take_while(is_name).collect();
            let names = if names.is_empty() { vec!["start"] } else { names };
            // The second word may be a subcommand or an argument; `--help` wins over the latter.
            let help = project.testfile(&names).args(&["--help"]).success().stdout;
            assert!(help.contains(&format!("testfile {}", names[0])), "{file:?}: {line}");
            for flag in words.iter().filter(|word| word.starts_with("--")) {
                let flag = flag.split('=').next().unwrap();
                assert!(help.split([' ', '\n', '[']).any(|word| word == flag), "{file:?}: {line}");
            }
            count += 1;
        }
    }
    assert!(count > 20);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (file, page) in pages() {
        for rest in prose(&page).split("](").skip(1).filter(|rest| !rest.starts_with("http")) {
            let link = rest.split(')').next().unwrap();
            let (name, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if name.is_empty() { file.clone() } else { file.with_file_name(name) };
            assert!(target.exists(), "{file:?} links to {link}");
            if !heading.is_empty() {
                let text = prose(&fs::read_to_string(target).unwrap());
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                let is_it = |line: &str| anchor(line.trim_start_matches('#')) == heading;
                assert!(headings.any(is_it), "{file:?} links to {link}");
            }
        }
    }
}
