//! Terminal output as styled text: colours are kept, every other sequence is dropped.

use anstyle::{Ansi256Color, Color, Effects, RgbColor, Style};
use anstyle_parse::{Params, Parser, Perform};

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub style: Style,
    pub text: String,
}

/// Carries a colour from one line to the next.
#[derive(Default)]
pub struct Styler {
    style: Style,
    spans: Vec<Span>,
    /// A carriage return was met: the next character starts the line again, as in a progress bar.
    is_rewound: bool,
}

impl Styler {
    /// A sequence that is never finished takes only the rest of its line with it.
    pub fn line(&mut self, text: &str) -> Vec<Span> {
        let mut parser = <Parser>::new();
        text.bytes().for_each(|byte| parser.advance(self, byte));
        self.is_rewound = false;
        std::mem::take(&mut self.spans)
    }
}

impl Perform for Styler {
    fn print(&mut self, character: char) {
        if character.is_control() && character != '\t' {
            return;
        }
        if std::mem::take(&mut self.is_rewound) {
            self.spans.clear();
        }
        match self.spans.last_mut() {
            Some(span) if span.style == self.style => span.text.push(character),
            _ => self.spans.push(Span { style: self.style, text: character.into() }),
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.print('\t'),
            b'\r' => self.is_rewound = true,
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: u8) {
        if action == b'm' && intermediates.is_empty() && !ignore {
            self.style = restyled(self.style, params);
        }
    }
}

fn restyled(mut style: Style, params: &Params) -> Style {
    let basic = |number: u16| Ansi256Color(number as u8).into_ansi().map(Color::from);
    let without = |style: Style, effects| style.effects(style.get_effects().remove(effects));
    let mut params = params.iter();
    while let Some(param) = params.next() {
        style = match *param {
            [0] => Style::new(),
            [1] => style.bold(),
            [2] => style.dimmed(),
            [3] => style.italic(),
            [4, 0] | [24] => without(style, Effects::UNDERLINE),
            [4, ..] => style.underline(),
            [7] => style.invert(),
            [9] => style.strikethrough(),
            [22] => without(style, Effects::BOLD | Effects::DIMMED),
            [23] => without(style, Effects::ITALIC),
            [27] => without(style, Effects::INVERT),
            [29] => without(style, Effects::STRIKETHROUGH),
            [code @ 30..=37] => style.fg_color(basic(code - 30)),
            [code @ 90..=97] => style.fg_color(basic(code - 82)),
            [39] => style.fg_color(None),
            [code @ 40..=47] => style.bg_color(basic(code - 40)),
            [code @ 100..=107] => style.bg_color(basic(code - 92)),
            [49] => style.bg_color(None),
            [target @ (38 | 48 | 58), ref rest @ ..] => {
                let colour = match *rest {
                    [] => extended(params.by_ref().flatten().copied()),
                    [2, _colour_space, red, green, blue] => extended([2, red, green, blue]),
                    _ => extended(rest.iter().copied()),
                };
                match target {
                    38 => style.fg_color(colour),
                    48 => style.bg_color(colour),
                    _ => style,
                }
            }
            _ => style,
        };
    }
    style
}

/// `5;N` or `2;R;G;B`.
fn extended(numbers: impl IntoIterator<Item = u16>) -> Option<Color> {
    let mut numbers = numbers.into_iter();
    let mut next = || numbers.next().map(|number| number as u8);
    match next()? {
        5 => Some(Ansi256Color(next()?).into()),
        2 => Some(RgbColor(next()?, next()?, next()?).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use anstyle::AnsiColor::{BrightBlue, Red};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn spans(styler: &mut Styler, line: &str) -> Vec<(Style, String)> {
        styler.line(line).into_iter().map(|span| (span.style, span.text)).collect()
    }

    #[test]
    fn colours_become_spans_and_last_into_the_next_line() {
        let styler = &mut Styler::default();
        let red = Red.on_default();
        assert_eq!(
            spans(styler, "a\x1b[1;31mb\x1b[22mc\n"),
            [(Style::new(), "a".into()), (red.bold(), "b".into()), (red, "c".into())]
        );
        assert_eq!(spans(styler, "d\x1b[m"), [(red, "d".into())]);
        assert_eq!(
            spans(styler, "\x1b[38;5;208;1;104me\x1b[0;38:2::1:2:3mf"),
            [
                (Ansi256Color(208).on(BrightBlue).bold(), "e".into()),
                (RgbColor(1, 2, 3).on_default(), "f".into())
            ]
        );
    }

    #[test]
    fn only_text_is_left_of_other_sequences() {
        let styler = &mut Styler::default();
        for (line, shown) in [
            ("10%\r55%\r\x1b[Kdone\r\n", "done"),
            ("\x1b]52;c;aGk=\x07a\x1b[2J\x07\u{9b}\tb\x7f", "a\tb"),
            ("a\x1b]0;never ends", "a"),
            ("next", "next"),
        ] {
            assert_eq!(spans(styler, line), [(Style::new(), shown.to_owned())]);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn no_control_character_gets_through(line in r"(\x1b|\[|\]|m|;|:|38|[\x00-\xff]){0,40}") {
            for span in Styler::default().line(&line) {
                prop_assert!(!span.text.contains(|c: char| c.is_control() && c != '\t'));
            }
        }
    }
}
