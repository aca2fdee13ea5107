//! PTX text to a syntax tree with spans.
//!
//! [`parse_module`] reads a module's outline and only skips over the functions' bodies, since a program uses few
//! kernels of a large module. [`ast::Module::parse_body`] parses one body. Both go on after an error.

#![forbid(unsafe_code)]

pub mod ast;
mod diagnostic;
pub mod limits;
mod span;

pub use diagnostic::Diagnostic;
pub use span::Span;

/// Fails only if the text is too large or has no valid header. Other errors are in [`ast::Module::broken`].
pub fn parse_module(text: &str) -> Result<ast::Module<'_>, Diagnostic> {
    Err(Diagnostic::new("the grammar is not written yet", Span::new(0..text.len())))
}

impl<'a> ast::Module<'a> {
    /// Parses the statements in `body`, which is a [`ast::Function::body`] of this module.
    pub fn parse_body(&self, body: Span) -> ast::Body<'a> {
        ast::Body { statements: Vec::new(), errors: vec![Diagnostic::new("the grammar is not written yet", body)] }
    }
}
