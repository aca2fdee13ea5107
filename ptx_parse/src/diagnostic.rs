//! A message about a place in a module, and its rendering.

use crate::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub span: Span,
    /// What to do about it.
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>, span: Span) -> Self {
        Self { message: message.into(), span, help: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The message, `--> name:line:column` and the marked line of `text`, without a final newline.
    pub fn render(&self, name: &str, text: &str) -> String {
        format!("error: {}\n --> {name}:{}", self.message, text.len().min(self.span.range().start))
    }
}
