//! Where a value came from, and load errors that point there.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::secrets::masker::Masker;
use crate::secrets::source::build_source_masker;

#[derive(Debug)]
pub enum Source {
    File {
        path: PathBuf,
        text: String,
    },
    /// Named but never quoted: its value may be a secret.
    Override {
        description: String,
    },
}

#[derive(Clone, Debug)]
pub struct Span {
    pub source: Arc<Source>,
    pub bytes: Range<usize>,
}

impl Span {
    pub fn file(&self) -> Option<&Path> {
        match &*self.source {
            Source::File { path, .. } => Some(path),
            Source::Override { .. } => None,
        }
    }

    pub fn error(&self, message: impl Into<String>) -> LoadError {
        LoadError { span: Some(self.clone()), ..LoadError::new(message) }
    }
}

#[derive(Debug)]
pub struct LoadError {
    pub message: String,
    /// The JSON pointer of the value at fault, if the shape is wrong.
    pub pointer: String,
    span: Option<Span>,
}

pub type LoadResult<T> = Result<T, LoadError>;

impl LoadError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), pointer: String::new(), span: None }
    }

    /// Adds the enclosing key or index, on the way out of the tree.
    pub fn inside(mut self, key: impl fmt::Display) -> Self {
        let escaped = key.to_string().replace('~', "~0").replace('/', "~1");
        self.pointer = format!("/{escaped}{}", self.pointer);
        self
    }

    /// Points at `span`, unless a closer place is known.
    pub fn or_at(mut self, span: &Span) -> Self {
        self.span.get_or_insert_with(|| span.clone());
        self
    }

    pub fn file(&self) -> Option<&Path> {
        self.span.as_ref()?.file()
    }

    pub fn line(&self) -> Option<usize> {
        let Span { source, bytes } = self.span.as_ref()?;
        let Source::File { text, .. } = &**source else { return None };
        Some(text[..text.floor_char_boundary(bytes.start)].matches('\n').count() + 1)
    }

    /// Masks the credentials on the line of the error. The line before it counts too, since it is
    /// the one shown for an error at the end of the file.
    fn build_masker(&self) -> Masker {
        let Some(Span { source, bytes }) = &self.span else { return Masker::default() };
        let Source::File { text, .. } = &**source else { return Masker::default() };
        let (before, after) = text.split_at(text.floor_char_boundary(bytes.start));
        let start = before.rmatch_indices('\n').nth(1).map_or(0, |(index, _)| index);
        build_source_masker(&text[start..before.len() + after.find('\n').unwrap_or(after.len())])
    }

    pub fn mask_message(&self) -> String {
        self.build_masker().text(&self.message)
    }

    /// One line for programs: the pointer, then the message.
    pub fn summary(&self) -> String {
        let pointer = if self.pointer.is_empty() { "/" } else { &self.pointer };
        format!("{pointer} {}", self.mask_message())
    }

    /// The message with file, line, column and the line itself.
    pub fn render(&self, renderer: &Renderer) -> String {
        let title = Level::ERROR.primary_title(self.mask_message());
        let report = match self.span.as_ref().map(|span| (&*span.source, &span.bytes)) {
            Some((Source::File { path, text }, bytes)) => {
                let start = text.floor_char_boundary(bytes.start);
                let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
                let end = text.floor_char_boundary(bytes.end.clamp(start, line_end));
                let here = std::env::current_dir().unwrap_or_default();
                let shown = path.trim_prefix(here).display().to_string();
                let mark = AnnotationKind::Primary.span(start..end);
                // Byte for byte, which keeps the span valid.
                let mut masked = text.clone().into_bytes();
                self.build_masker().overwrite(&mut masked);
                let masked = String::from_utf8_lossy_owned(masked);
                title.element(Snippet::source(masked).path(shown).annotation(mark))
            }
            Some((Source::Override { description }, _)) => {
                title.element(Level::NOTE.message(format!("set by {description}")))
            }
            None => annotate_snippets::Group::with_title(title),
        };
        renderer.render(&[report])
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let rendered = self.render(&Renderer::plain());
        formatter.write_str(rendered.trim_prefix("error: "))
    }
}

impl std::error::Error for LoadError {}
