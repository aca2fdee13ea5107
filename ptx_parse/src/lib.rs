//! PTX text to a syntax tree with spans.
//!
//! [`parse_module`] reads a module's outline and only skips over the functions' bodies, since a program uses few
//! kernels of a large module. [`ast::Module::parse_body`] parses one body. Both go on after an error.

#![forbid(unsafe_code)]

pub mod ast;
mod diagnostic;
mod grammar;
mod input;
mod lexer;
pub mod limits;
mod span;

pub use diagnostic::Diagnostic;
pub use span::Span;

/// Fails only if the text has no valid header or exceeds the [`limits`]. Other errors are in [`ast::Module::broken`].
pub fn parse_module(text: &str) -> Result<ast::Module<'_>, Diagnostic> {
    if text.len() > limits::MAX_MODULE_BYTES {
        let message = format!("the module is larger than {} MiB", limits::MAX_MODULE_BYTES >> 20);
        return Err(Diagnostic::new(message, Span::default()));
    }
    // A fatbin pads its PTX with NULs.
    let text = text.trim_end_matches('\0');
    if let Some(span) = comment_without_end(text) {
        let message = "the lines end with CR alone, so this comment takes in the rest of the module";
        return Err(Diagnostic::new(message, span).with_help("save the file with LF or CRLF line ends"));
    }
    grammar::module::module(text)
}

/// Only LF ends a `//` comment, as in `ptxas`.
fn comment_without_end(text: &str) -> Option<Span> {
    let text = Some(text.trim_end()).filter(|text| !text.contains('\n'))?;
    let start = text.find("//")?;
    text[start..].contains('\r').then(|| Span::new(start..start + "//".len()))
}

impl<'a> ast::Module<'a> {
    /// Parses the statements in `body`, which is a [`ast::Function::body`] of this module.
    pub fn parse_body(&self, body: Span) -> ast::Body<'a> {
        grammar::body::body(self.text, body)
    }
}
