//! Encoded, escaped and truncated secrets.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::collection::vec;
use proptest::prelude::*;
use testfile::process::capture::Capture;
use testfile::secrets::masker::Masker;

use super::{TOKEN, build_masker, log_of};
use crate::harness::Project;
use crate::properties::seeded;

#[test]
fn a_password_in_a_basic_authorization_header_is_masked() {
    let log = log_of("for user in me you them; do printf $user:$S0 | base64; done", &["hunter2!x"]);
    assert_eq!(log, "bWU6***\neW91Om***\ndGhlbTp***\n");
}

#[test]
fn a_token_that_pytest_truncates_is_masked_in_the_log_and_the_case() {
    let message = format!("assert '{}...{}' == 'x'", &TOKEN[..12], &TOKEN[31..]);
    let project = Project::new(
        r#"test: {name: t, command: 'cat report.xml; cp report.xml "$TESTFILE_JUNIT"; false'}"#,
    );
    let case = format!(r#"<testcase name="c"><failure message="{message}"/></testcase>"#);
    project.write("report.xml", format!("<testsuite>{case}</testsuite>"));
    let call = project.start(&["-v"]).env("TESTFILE_SECRET_A", TOKEN);
    call.failure().says("assert '***...***' == 'x'").never_says(&TOKEN[..12]);
    assert!(!super::holds(&project.path(".testfile"), &TOKEN[31..]));
}

#[test]
fn short_fragments_and_the_prefix_of_a_url_stay() {
    let url = format!("https://hooks.example.com/services/{TOKEN}");
    let masker = build_masker(&[url.as_str(), "short-secret-23-chars-x"]);
    let text = format!("https://hooks.example.com/services/ {} short-secret-23", &TOKEN[..11]);
    assert_eq!(masker.text(&text), text);
}

#[test]
fn the_variants_of_common_encoders_are_masked() {
    let masker = build_masker(&["a b/<é>&'\"+~"]);
    for form in [
        "a%20b%2F%3C%C3%A9%3E%26'%22%2B~",
        "a+b%2F%3C%C3%A9%3E%26%27%22%2B%7E",
        "a%20b/%3C%C3%A9%3E%26%27%22%2B~",
        "a+b%2f%3c%c3%a9%3e%26%27%22%2b%7e",
        r#"a b/<\u00e9>&'\"+~"#,
        r#"a b\/<\u00e9>&'\"+~"#,
        r#"a b/\u003cé\u003e\u0026'\"+~"#,
        r"a b/\u003C\u00E9\u003E\u0026\u0027\u0022\u002B~",
        r#"a b/<é>&'\\\"+~"#,
        "a b/&lt;é&gt;&amp;'\"+~",
        "a b/&lt;é&gt;&amp;&#x27;&quot;+~",
        "a b/&lt;é&gt;&amp;&#39;&#34;+~",
    ] {
        assert_eq!(masker.text(form), "***", "{form}");
    }
}

#[test]
fn a_mask_inside_an_escape_code_joins_no_other_secret() {
    let log = log_of(r"printf 'hun\033[abcdXter2\n'", &["abcd", "hunter2"]);
    assert_eq!(log, "***\n");
}

#[test]
fn a_complete_line_is_not_delayed_by_the_first_character_of_a_form() {
    let masker = build_masker(&[TOKEN]);
    for character in ('0'..='z').filter(char::is_ascii_alphanumeric) {
        let line = format!("line {character}\n");
        assert_eq!(Capture::default().feed(line.as_bytes(), &masker), line);
    }
}

/// Feeds `text` in chunks whose sizes cycle through `chunk_sizes`.
fn mask_in_chunks(masker: &Masker, text: &str, chunk_sizes: &[usize]) -> String {
    let (mut capture, mut output, mut rest) = (Capture::default(), String::new(), text.as_bytes());
    for &size in chunk_sizes.iter().cycle() {
        let Some(chunk) = rest.split_off(..size.min(rest.len())).filter(|it| !it.is_empty()) else {
            break;
        };
        output += &capture.feed(chunk, masker);
    }
    output + &capture.finish(masker)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_escaped_form_survives(secret in "[a-z][ -)+-~é]{4,40}[a-z]", chunk_sizes in vec(1..40_usize, 1..5)) {
        let masker = build_masker(&[&secret]);
        let json = serde_json::to_string(&secret).unwrap();
        for form in [
            secret.clone(),
            json[1..json.len() - 1].to_owned(),
            quick_xml::escape::escape(&secret).into_owned(),
            quick_xml::escape::partial_escape(&secret).into_owned(),
            utf8_percent_encode(&secret, NON_ALPHANUMERIC).to_string(),
        ] {
            prop_assert_eq!(mask_in_chunks(&masker, &format!("«{form}»\n"), &chunk_sizes), "«***»\n");
        }
    }

    #[test]
    fn no_fragment_survives(token in "[a-z][a-zA-Z0-9_&-]{23,80}", length in 12..24_usize, chunk_sizes in vec(1..40_usize, 1..5)) {
        let text = format!("«{}» «{}»\n", &token[..length], &token[token.len() - length..]);
        let masker = build_masker(&[&token]);
        for text in [text.replace('&', "&amp;"), text] {
            prop_assert_eq!(mask_in_chunks(&masker, &text, &chunk_sizes), "«***» «***»\n");
        }
    }

    #[test]
    fn no_base64_survives_at_any_offset_or_line_width(
        secret in "[!-~]{6,150}",
        before in vec(any::<u8>(), 0..120),
        after in vec(any::<u8>(), 0..5),
        width in prop::sample::select(vec![60, 64, 76, 1000]),
        line_break in "\r?\n",
        chunk_sizes in vec(1..90_usize, 1..5),
    ) {
        let masker = build_masker(&[&secret]);
        let data = [&before, secret.as_bytes(), &after].concat();
        for encoded in [BASE64_STANDARD.encode(&data), BASE64_URL_SAFE_NO_PAD.encode(&data)] {
            let lines = encoded.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap());
            let text: String = lines.flat_map(|line| [line, &line_break]).collect();
            let visible = mask_in_chunks(&masker, &text, &chunk_sizes).replace('\n', "");
            let (head, tail) = (visible.split('*').next().unwrap(), visible.rsplit('*').next().unwrap());
            prop_assert_eq!(head, &encoded[..(before.len() * 8).div_ceil(6)]);
            prop_assert!(tail.len() <= encoded.len() - (before.len() + secret.len()) * 8 / 6, "{visible}");
            prop_assert_eq!(visible.replace('*', ""), format!("{head}{tail}"));
        }
    }

    #[test]
    fn no_plain_view_of_masked_text_shows_a_secret(text in r"(ab|cd|abcd|1234|X|m|\x1b[\[\](]?|\x07){0,12}", chunk_sizes in vec(1..9_usize, 1..3)) {
        let text = format!("ab{text}cd");
        let plain = testfile::text::plain(&mask_in_chunks(&build_masker(&["abcd", "1234"]), &text, &chunk_sizes));
        prop_assert!(!plain.contains("abcd") && !plain.contains("1234"), "{plain:?}");
    }
}

#[test]
fn a_secret_that_bash_quotes_is_masked() {
    let project = Project::new("test: {name: t, command: bash quote.sh}");
    let script = r#"for LC_ALL in C C.UTF-8; do
        (set -x; : "$A"); export -p | grep ' A='; printf '%q\n' "$A"
    done"#;
    project.write("quote.sh", script);
    project.start(&[]).env("TESTFILE_SECRET_A", "Xy7'q&$ü w9\"Zk").success();
    let log = project.last_run().log("t");
    assert_eq!(log.matches("***").count(), 6, "{log}");
    assert!(!log.contains("Xy7") && !log.contains("Zk"), "{log}");
}

#[test]
fn python_literals_and_expanded_newlines_are_masked() {
    let masker = build_masker(&["Xy7'q&$ü w9\"Zk", r"it's\ü", r"first-line\nsecond-line"]);
    for form in [
        r#"Xy7\'q&$ü w9"Zk"#,
        r#"Xy7\'q&$\xc3\xbc w9"Zk"#,
        r#"Xy7'"'"'q&$ü w9"Zk"#,
        r"it's\\\xc3\xbc",
        "first-line",
        "second-line",
    ] {
        assert_eq!(masker.text(form), "***", "{form}");
    }
}
