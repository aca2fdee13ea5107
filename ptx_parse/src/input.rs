//! A `winnow` stream that lexes as it goes, so that a parser can jump over text without making tokens of it.

use std::fmt;

use winnow::error::{Needed, ParserError};
use winnow::stream::{Offset, Stream};

use crate::ast::Name;
use crate::lexer::{Kind, Token, token_at};
use crate::limits::MAX_EXPRESSION_DEPTH;
use crate::{Diagnostic, Span};

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub text: &'a str,
    pub next: Token,
    previous_end: u32,
    depth: usize,
}

pub(crate) type Parsed<T> = Result<T, Error>;

#[derive(Debug)]
pub(crate) enum Error {
    /// An optional thing is not there; nothing was consumed.
    Absent(Span),
    Fatal(Box<Failure>),
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub diagnostic: Diagnostic,
    /// The name of the declaration that the error is in.
    pub subject: Option<Span>,
}

impl Error {
    pub fn new(message: impl Into<String>, span: Span) -> Self {
        Self::Fatal(Box::new(Failure { diagnostic: Diagnostic::new(message, span), subject: None }))
    }

    /// The outermost declaration has the last word: an error in a parameter belongs to the function.
    pub fn within(self, subject: Name) -> Self {
        Self::Fatal(Box::new(Failure { subject: Some(subject.span), ..self.into_failure() }))
    }

    pub fn into_failure(self) -> Failure {
        match self {
            Self::Absent(span) => Failure { diagnostic: Diagnostic::new("syntax error", span), subject: None },
            Self::Fatal(failure) => *failure,
        }
    }
}

impl<'a> Input<'a> {
    pub fn new(text: &'a str, offset: u32) -> Self {
        Self { text, next: token_at(text, offset as usize), previous_end: offset, depth: 0 }
    }

    pub fn jump_to(&mut self, offset: u32) {
        self.next = token_at(self.text, offset as usize);
        self.previous_end = offset;
    }

    pub fn advance(&mut self) -> Token {
        let token = self.next;
        self.jump_to(token.span.end);
        token
    }

    pub fn kind(&self) -> Kind {
        self.next.kind
    }

    /// The kind of the token after the next.
    pub fn second_kind(&self) -> Kind {
        token_at(self.text, self.next.span.end as usize).kind
    }

    pub fn slice(&self, span: Span) -> &'a str {
        &self.text[span.range()]
    }

    pub fn name(&self, span: Span) -> Name<'a> {
        Name { text: self.slice(span), span }
    }

    /// The next token's text with its dot if it is a dotted word, else the empty string.
    pub fn directive(&self) -> &'a str {
        if self.kind() == Kind::Dotted { self.slice(self.next.span) } else { "" }
    }

    /// From `start` to the last token consumed.
    pub fn span_since(&self, start: Span) -> Span {
        Span { start: start.start, end: self.previous_end }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        let text = self.slice(self.next.span);
        let found = match self.kind() {
            Kind::End => "the end of the text".to_owned(),
            Kind::Invalid if text.starts_with("/*") => "a comment that is never closed".to_owned(),
            Kind::Invalid if text.starts_with('"') => "a string that is never closed".to_owned(),
            Kind::Invalid if text.starts_with('#') => "a line for the C preprocessor".to_owned(),
            Kind::Invalid => format!("`{}`", text.escape_debug()),
            _ => format!("`{}`", &text[..text.floor_char_boundary(60)]),
        };
        Error::new(format!("expected {what}, found {found}"), self.next.span)
    }

    /// Every recursion of the grammar goes through here.
    pub fn nested<T>(&mut self, parser: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_EXPRESSION_DEPTH {
            return Err(Error::new(format!("nested more than {MAX_EXPRESSION_DEPTH} deep"), self.next.span));
        }
        self.depth += 1;
        let result = parser(self);
        self.depth -= 1;
        result
    }

    fn position(&self) -> usize {
        self.next.span.start as usize
    }
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.next.fmt(formatter)
    }
}

impl Offset for Input<'_> {
    fn offset_from(&self, start: &Self) -> usize {
        self.position() - start.position()
    }
}

/// The remaining tokens, each with its distance in bytes from the first.
pub(crate) struct Offsets<'a> {
    input: Input<'a>,
    origin: usize,
}

impl Iterator for Offsets<'_> {
    type Item = (usize, Token);

    fn next(&mut self) -> Option<Self::Item> {
        self.input.next_token().map(|token| (token.span.range().start - self.origin, token))
    }
}

impl<'a> Stream for Input<'a> {
    type Token = Token;
    type Slice = &'a str;
    type IterOffsets = Offsets<'a>;
    type Checkpoint = Self;

    fn iter_offsets(&self) -> Offsets<'a> {
        Offsets { input: *self, origin: self.position() }
    }

    fn eof_offset(&self) -> usize {
        self.text.len() - self.position()
    }

    fn next_token(&mut self) -> Option<Token> {
        self.peek_token().map(|_| self.advance())
    }

    fn peek_token(&self) -> Option<Token> {
        (self.kind() != Kind::End).then_some(self.next)
    }

    fn offset_for<P: Fn(Token) -> bool>(&self, predicate: P) -> Option<usize> {
        self.iter_offsets().find(|&(_, token)| predicate(token)).map(|(offset, _)| offset)
    }

    fn offset_at(&self, tokens: usize) -> Result<usize, Needed> {
        self.iter_offsets().map(|(offset, _)| offset).chain([self.eof_offset()]).nth(tokens).ok_or(Needed::Unknown)
    }

    fn next_slice(&mut self, offset: usize) -> &'a str {
        let slice = self.peek_slice(offset);
        self.jump_to((self.position() + offset) as u32);
        slice
    }

    fn peek_slice(&self, offset: usize) -> &'a str {
        &self.text[self.position()..][..offset]
    }

    fn checkpoint(&self) -> Self {
        *self
    }

    fn reset(&mut self, checkpoint: &Self) {
        *self = *checkpoint;
    }

    fn trace(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl<'a> ParserError<Input<'a>> for Error {
    type Inner = Self;

    fn from_input(input: &Input<'a>) -> Self {
        Self::Absent(input.next.span)
    }

    fn is_backtrack(&self) -> bool {
        matches!(self, Self::Absent(_))
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}
