//! `if` conditions. They are parsed before templates resolve, so a value is never syntax.

use std::collections::HashMap;
use std::ops::Range;

use super::MAX_DEPTH;
use super::template::{Template, Values, is_identifier, unquote};

#[derive(Debug)]
pub struct Condition {
    pub text: Template,
    expression: Expression,
}

#[derive(Debug)]
enum Expression {
    Any(Vec<Expression>),
    All(Vec<Expression>),
    Not(Box<Expression>),
    Equal(Operand, Operand),
    Truthy(Operand),
}

#[derive(Debug)]
struct Operand {
    text: Template,
    quoted: bool,
}

impl Condition {
    pub fn parse(text: Template) -> Result<Self, String> {
        let skeleton = text.skeleton();
        let parser = Parser { text: &text, skeleton: &skeleton, closers: closers(&skeleton)? };
        let expression = parser.any(0..skeleton.len());
        Ok(Self { text, expression })
    }

    pub fn holds(&self, values: &impl Values) -> bool {
        self.expression.holds(values)
    }

    /// The name and the constant of each `${{ env.NAME }} == constant` that is not negated.
    pub fn list_env_comparisons(&self) -> Vec<(&str, &str)> {
        self.expression.list_env_comparisons(false)
    }
}

impl Expression {
    fn list_env_comparisons(&self, is_negated: bool) -> Vec<(&str, &str)> {
        match self {
            Self::Any(parts) | Self::All(parts) => {
                parts.iter().flat_map(|part| part.list_env_comparisons(is_negated)).collect()
            }
            Self::Not(inner) => inner.list_env_comparisons(!is_negated),
            Self::Equal(left, right) if !is_negated => [(left, right), (right, left)]
                .into_iter()
                .filter(|(_, constant)| constant.text.is_constant())
                .filter_map(|(variable, constant)| {
                    Some((variable.get_env_name()?, constant.text.as_written()))
                })
                .collect(),
            Self::Equal(..) | Self::Truthy(_) => Vec::new(),
        }
    }

    fn holds(&self, values: &impl Values) -> bool {
        match self {
            Self::Any(parts) => parts.iter().any(|part| part.holds(values)),
            Self::All(parts) => parts.iter().all(|part| part.holds(values)),
            Self::Not(inner) => !inner.holds(values),
            Self::Equal(left, right) => left.value(values) == right.value(values),
            Self::Truthy(operand) => !matches!(
                operand.value(values).to_lowercase().as_str(),
                "" | "0" | "no" | "off" | "false"
            ),
        }
    }

    fn negated_if(self, negate: bool) -> Self {
        if negate { Self::Not(Box::new(self)) } else { self }
    }
}

impl Operand {
    /// `None` unless the whole operand is one `env` template.
    fn get_env_name(&self) -> Option<&str> {
        let reference = self.text.references().next()?;
        (reference.scope == "env" && reference.bytes.len() == self.text.as_written().len())
            .then_some(reference.key)
    }

    fn value(&self, values: &impl Values) -> String {
        let value = self.text.resolve_or_empty(values);
        if self.quoted { value } else { value.trim().to_owned() }
    }
}

struct Parser<'a> {
    text: &'a Template,
    skeleton: &'a str,
    closers: HashMap<usize, usize>,
}

impl Parser<'_> {
    fn any(&self, bytes: Range<usize>) -> Expression {
        let all = |bytes| {
            Expression::All(
                self.split(bytes, "&&").into_iter().map(|unit| self.unit(unit)).collect(),
            )
        };
        Expression::Any(self.split(bytes, "||").into_iter().map(all).collect())
    }

    fn unit(&self, bytes: Range<usize>) -> Expression {
        let mut bytes = self.trim(bytes);
        let mut negate = false;
        while self.skeleton[bytes.clone()]
            .strip_prefix('!')
            .is_some_and(|rest| !rest.starts_with('='))
        {
            negate = !negate;
            bytes = self.trim(bytes.start + 1..bytes.end);
        }
        let unit = &self.skeleton[bytes.clone()];
        let closes_at = self.outermost(bytes.clone()).next();
        let expression =
            if unit.starts_with('(') && unit.ends_with(')') && closes_at == Some(bytes.end - 1) {
                self.any(bytes.start + 1..bytes.end - 1)
            } else if let Some(at) = [unit.find("=="), unit.find("!=")].into_iter().flatten().min()
            {
                let left = self.operand(bytes.start..bytes.start + at);
                let right = self.operand(bytes.start + at + 2..bytes.end);
                Expression::Equal(left, right).negated_if(unit[at..].starts_with('!'))
            } else {
                Expression::Truthy(self.operand(bytes))
            };
        expression.negated_if(negate)
    }

    fn operand(&self, bytes: Range<usize>) -> Operand {
        let bytes = self.trim(bytes);
        let quoted = unquote(&self.skeleton[bytes.clone()]).len() < bytes.len();
        let margin = usize::from(quoted);
        Operand { text: self.text.slice(bytes.start + margin..bytes.end - margin), quoted }
    }

    fn trim(&self, bytes: Range<usize>) -> Range<usize> {
        let text = self.skeleton[bytes.clone()].trim_start();
        let start = bytes.end - text.len();
        start..start + text.trim_end().len()
    }

    fn split(&self, bytes: Range<usize>, separator: &str) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        let mut start = bytes.start;
        for at in self.outermost(bytes.clone()) {
            if at >= start
                && self.skeleton.as_bytes()[at..bytes.end].starts_with(separator.as_bytes())
            {
                parts.push(start..at);
                start = at + separator.len();
            }
        }
        parts.push(start..bytes.end);
        parts
    }

    /// The positions after which no bracket or quote is open.
    fn outermost(&self, bytes: Range<usize>) -> impl Iterator<Item = usize> {
        let mut next = bytes.start;
        std::iter::from_fn(move || {
            let at = match self.skeleton.as_bytes()[..bytes.end].get(next)? {
                b'(' | b'"' | b'\'' => *self.closers.get(&next)?,
                _ => next,
            };
            next = at + 1;
            Some(at)
        })
    }
}

/// Where each bracket and quote is closed, by where it opens, so that no level is read twice.
fn closers(skeleton: &str) -> Result<HashMap<usize, usize>, String> {
    let (mut closers, mut brackets, mut quote) = (HashMap::new(), Vec::new(), None);
    for (at, byte) in skeleton.bytes().enumerate() {
        match (quote, byte) {
            (Some((opened, mark)), _) if mark == byte => {
                closers.insert(opened, at);
                quote = None;
            }
            (None | Some((_, b'"')), b'$') => reject_shell_variable(&skeleton[at + 1..])?,
            (None, b'"' | b'\'') => quote = Some((at, byte)),
            (None, b'(') if brackets.len() == MAX_DEPTH => {
                return Err(format!(
                    "the condition is nested past the limit of {MAX_DEPTH} levels"
                ));
            }
            (None, b'(') => brackets.push(at),
            (None, b')') => {
                let opened = brackets.pop().ok_or("the condition has a `)` without a `(`")?;
                closers.insert(opened, at);
            }
            (None, _) => reject_bare_reference(skeleton, at)?,
            _ => {}
        }
    }
    if !brackets.is_empty() {
        return Err("the condition has a `(` without a `)`".to_owned());
    }
    Ok(closers)
}

/// Fails if a word such as `env.CI` starts at `offset`: it would be compared as literal text.
fn reject_bare_reference(skeleton: &str, offset: usize) -> Result<(), String> {
    let Some((before, rest)) = skeleton.split_at_checked(offset) else { return Ok(()) };
    let is_word_character = |c: char| c.is_alphanumeric() || "_-./".contains(c);
    if before.ends_with(is_word_character)
        || !["env.", "matrix.", "ports."].iter().any(|prefix| rest.starts_with(prefix))
    {
        return Ok(());
    }
    let word = rest.split(|c| !is_word_character(c)).next().unwrap_or(rest);
    Err(format!(
        "the condition has the bare reference `{word}`; write `${{{{ {word} }}}}` for its value, \
         with operators outside the braces, or quote it if it is text"
    ))
}

/// Fails if `rest`, the text after a `$`, starts with `NAME` or `{NAME`: no shell expands it.
fn reject_shell_variable(rest: &str) -> Result<(), String> {
    let is_name_character = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let name = rest.trim_prefix('{').split(|c| !is_name_character(c)).next().unwrap_or_default();
    if !is_identifier(name, "") {
        return Ok(());
    }
    Err(format!(
        "the condition has the shell variable `${name}`, which is not expanded; write \
         `${{{{ env.{name} }}}}` for its value, or put it in single quotes if it is text"
    ))
}
