//! Seeded properties of the masker and the parsers.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use testfile::document::condition::Condition;
use testfile::document::env_file;
use testfile::document::template::Template;
use testfile::model::record::{RunRecord, TestEntry};
use testfile::plan::scope::Scope;
use testfile::process::capture::Capture;
use testfile::secrets::masker::Masker;
use testfile::store::names::StoredNames;
use testfile::store::run::Run;

use crate::masking::build_masker;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::default() }
}

fn captured(bytes: &[u8], piece: usize, masker: &Masker) -> String {
    let mut capture = Capture::default();
    let text: String = bytes.chunks(piece).map(|chunk| capture.feed(chunk, masker)).collect();
    text + &capture.finish(masker)
}

fn scope_with(value: &str) -> Scope {
    let mut scope = Scope::default();
    scope.env.set("V", value);
    scope
}

fn condition(text: &str) -> Condition {
    Condition::parse(Template::parse(Arc::from(text)).unwrap()).unwrap()
}

/// A condition's text beside its value.
fn expressions() -> impl Strategy<Value = (String, bool)> {
    let atoms = vec![("yes", true), ("Off", false), ("a == a", true), ("'&&' != \"&&\"", false)];
    let atom = prop::sample::select(atoms).prop_map(|(text, value)| (text.to_owned(), value));
    atom.prop_recursive(4, 20, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|(text, value)| (format!("!({text})"), !value)),
            (inner.clone(), inner.clone())
                .prop_map(|(a, b)| (format!("{} || {}", a.0, b.0), a.1 || b.1)),
            (inner.clone(), inner).prop_map(|(a, b)| (format!("({})&&({})", a.0, b.0), a.1 && b.1)),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn masking_is_the_same_however_output_is_cut(secrets in vec("[ab][abé\n]{2,5}[ab]", 1..4), text in "[abé\n]{0,60}", piece in 1..9_usize) {
        let masker = build_masker(&secrets);
        let streamed = captured(text.as_bytes(), piece, &masker);
        prop_assert_eq!(streamed.trim_end_matches('\n'), masker.text(&text).trim_end_matches('\n').to_owned());
        prop_assert!(secrets.iter().all(|secret| !streamed.contains(secret)));
    }

    #[test]
    fn no_byte_of_a_secret_survives_and_no_other_is_lost(secrets in vec("[ab]{4,6}", 1..4), text in "[abc]{0,40}") {
        let is_secret = |at: usize| secrets.iter().any(|secret| (at.saturating_sub(secret.len() - 1)..=at).any(|from| text[from..].starts_with(secret)));
        let public: String = text.char_indices().filter(|(at, _)| !is_secret(*at)).map(|(_, c)| c).collect();
        prop_assert_eq!(build_masker(&secrets).text(&text).replace('*', ""), public);
    }

    #[test]
    fn no_secret_shows_once_colours_are_dropped(secrets in vec("[ab][ab\n]{2,4}[ab]", 1..3), text in "([ab\n](\x1b\\[[0-9]{0,2}m)?){0,40}", piece in 1..9_usize) {
        let shown = testfile::text::plain(&captured(text.as_bytes(), piece, &build_masker(&secrets)));
        prop_assert!(secrets.iter().all(|secret| !shown.contains(secret)), "{shown:?}");
    }

    #[test]
    fn no_secret_shows_once_any_terminal_code_is_dropped(codes in vec(r"(\x1b[\]\[P_(\\]?|[\x00\x04\x07\x08\x18\x7f\r\nm0]){0,4}", 2), piece in 1..9_usize) {
        let text = format!("{}ab{}cd", codes[0], codes[1]);
        let shown = testfile::text::plain(&captured(text.as_bytes(), piece, &build_masker(&["abcd"])));
        prop_assert!(!shown.contains("abcd"), "{shown:?}");
    }

    #[test]
    fn codes_are_dropped_as_the_library_drops_them(lines in vec(r"(é|a{1,20}|\x1b\[[0-9;:?]{0,3}[mK]?|\x1b[\]P(\\]|[\x00\x07\x7f\t]){0,8}", 1..4)) {
        let stripped = |line: &String| anstream::adapter::strip_bytes(line.as_bytes()).into_vec();
        let expected = lines.iter().map(stripped).collect::<Vec<_>>().join(&b'\n');
        prop_assert_eq!(testfile::text::plain(&lines.join("\n")), String::from_utf8_lossy_owned(expected));
    }

    #[test]
    fn any_bytes_become_the_same_lines(bytes in vec(prop::sample::select(b"a\r\n\xc3\xa9\xff".to_vec()), 1..60), piece in 1..9_usize) {
        let mut expected = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        expected.extend((!expected.ends_with('\n')).then_some('\n'));
        prop_assert_eq!(captured(&bytes, piece, &Masker::default()), expected);
    }

    #[test]
    fn conditions_mean_what_their_tree_does((text, value) in expressions()) {
        prop_assert_eq!(condition(&text).holds(&Scope::default()), value);
    }

    #[test]
    fn a_value_is_never_syntax(value in "[a!=&|()'\" ]{0,12}") {
        let scope = scope_with(&value);
        let holds = condition("${{ env.V }} == ${{ env.V }} && ('${{ env.V }}' != z)").holds(&scope);
        prop_assert!(holds);
        let template = Template::parse("<${{ env.V }}>".into()).unwrap();
        prop_assert_eq!(template.resolve(&scope).unwrap(), format!("<{value}>"));
    }

    #[test]
    fn any_text_is_a_condition_or_a_clear_error(text in r#"(\$\{\{|\}\}|env\.V|\|\||&&|==|[!='"() é}])*"#) {
        match Template::parse(text.into()).and_then(Condition::parse) {
            Ok(parsed) => prop_assert_eq!(parsed.holds(&scope_with("x")), parsed.holds(&scope_with("x"))),
            Err(message) => prop_assert!(["scope", "nested", "without a", "bare reference"].iter().any(|cause| message.contains(cause))),
        }
    }

    #[test]
    fn quoted_env_values_come_back_as_written(values in vec("[a#= '$\\\\é\n]{0,12}", 1..4), comment in "( # c)?", crlf: bool) {
        let file: String = values.iter().map(|value| format!("A=\"{value}\"{comment}\n")).collect();
        let entries = env_file::parse(&if crlf { file.replace('\n', "\r\n") } else { file }).unwrap();
        prop_assert_eq!(entries.iter().map(|(_, value)| value.as_written()).collect::<Vec<_>>(), values);
    }

    #[test]
    fn stored_names_never_clash(paths in prop::collection::btree_set("([aA:_. ]{1,3}/){0,2}[aA:_.2 -]{1,3}f?", 1..12)) {
        let mut names = StoredNames::default();
        let stored: std::collections::HashSet<_> = paths.iter().map(|path| names.assign(path).to_lowercase()).collect();
        prop_assert_eq!(stored.len(), paths.len());
        prop_assert!(stored.iter().flat_map(|path| path.split('/')).all(|part| !part.is_empty() && !part.contains(':') && !part.ends_with(['.', ' '])));
    }

    #[test]
    fn any_text_survives_the_record(text in r#"(null|~|true|no|0x1F|0o7|1e3|\.inf|007|<<|---|[-:#&*!|>%@`'"\\\[{ \t\n\r\x00\x1b\x7f\u{85}\u{2028}\u{feff}a1é😀]){1,5}"#) {
        let directory = tempfile::tempdir().unwrap();
        let record = RunRecord {
            id: "id".into(),
            labels: [(text.clone(), text.clone())].into(),
            tests: vec![TestEntry { path: text.clone(), error: Some(text.repeat(40)), ..TestEntry::default() }],
            ..RunRecord::default()
        };
        let mut run = Run { directory: directory.path().into(), record };
        run.save(None).unwrap();
        prop_assert_eq!(Run::open(directory.path()).unwrap().record, run.record);
        prop_assert_eq!(&crate::harness::read_yaml(&directory.path().join("run.yaml"))["tests"][0]["path"], &text);
    }
}

#[test]
fn a_secret_across_the_pieces_of_a_long_line_vanishes() {
    let masker = build_masker(&["hunter2-hunter3"]);
    let line = "é-hunter2-hunter3".repeat(50_000);
    for piece in [4093, 65_536, 300_001] {
        let text = captured(line.as_bytes(), piece, &masker);
        assert!(text.replace('*', "") == "é-".repeat(50_000) + "\n");
    }
}
