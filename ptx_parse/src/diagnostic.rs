//! A message about a place in a module, and its rendering.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::Span;

/// A longer line is shown in part. Generated PTX can have lines of many megabytes.
const SHOWN_BYTES_EACH_SIDE: usize = 70;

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
        let start = text.floor_char_boundary(self.span.range().start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_number = 1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..line_start]).count();
        let column = 1 + text[line_start..start].chars().count();
        let (line, marked) = excerpt(&text[line_start..], start - line_start, self.span.range().len());

        let snippet = Snippet::source(line).line_start(line_number).annotation(AnnotationKind::Primary.span(marked));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let group = Group::with_title(Level::ERROR.primary_title(&self.message)).element(snippet).elements(help);
        let rendered = Renderer::plain().term_width(usize::MAX >> 1).render(&[group]);

        // The library would count the column within the excerpt, so the place is written here.
        let indent = " ".repeat(line_number.ilog10() as usize + 1);
        let name = name.replace(char::is_control, "\u{fffd}");
        // The library replaces only ASCII's control characters, and terminals obey others too.
        rendered.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}").replacen(
            &format!("\n{indent} |"),
            &format!("\n{indent}--> {name}:{line_number}:{column}\n{indent} |"),
            1,
        )
    }
}

/// The part of `text`'s first line around `start`, and the range within it to mark.
fn excerpt(text: &str, start: usize, length: usize) -> (String, std::ops::Range<usize>) {
    let line = &text[..text.find('\n').unwrap_or(text.len())];
    let line = &line[..line.trim_end_matches(['\r', '\0']).len().max(start)];
    let end = line.floor_char_boundary(start + length.min(2 * SHOWN_BYTES_EACH_SIDE));
    let from = line.ceil_char_boundary(start.saturating_sub(SHOWN_BYTES_EACH_SIDE));
    let to = line.floor_char_boundary(end + SHOWN_BYTES_EACH_SIDE);
    let before = if from > 0 { "..." } else { "" };
    let after = if to < line.len() { "..." } else { "" };
    let marked = before.len() + start - from..before.len() + end - from;
    (format!("{before}{}{after}\n", &line[from..to]), marked)
}
