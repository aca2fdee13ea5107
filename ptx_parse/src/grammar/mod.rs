//! The grammar, and the small parsers that all of it shares.
//!
//! Only [`token`], [`keyword`] and [`dotted`] can be absent. Every other parser commits, so an error points at the
//! first token that fits nothing.

pub(crate) mod body;
mod constant;
mod function;
mod instruction;
pub(crate) mod module;
mod skip;
mod variable;

use winnow::Parser;
use winnow::combinator::{delimited, separated};

use crate::Span;
use crate::ast::Name;
use crate::input::{Error, Input, Parsed};
use crate::lexer::Kind;

trait Rule<'a, T>: Parser<Input<'a>, T, Error> {}
impl<'a, T, P: Parser<Input<'a>, T, Error>> Rule<'a, T> for P {}

fn token<'a>(kind: Kind) -> impl Rule<'a, Span> {
    move |input: &mut Input<'a>| {
        if input.kind() == kind { Ok(input.advance().span) } else { Err(Error::Absent(input.next.span)) }
    }
}

/// Consumes the next token if it is of this kind.
fn accept(input: &mut Input, kind: Kind) -> bool {
    token(kind).parse_next(input).is_ok()
}

/// One particular dotted word or identifier.
fn keyword<'a>(word: &'static str) -> impl Rule<'a, Span> {
    move |input: &mut Input<'a>| {
        let span = input.next.span;
        if input.slice(span) == word { Ok(input.advance().span) } else { Err(Error::Absent(span)) }
    }
}

/// Any dotted word, without its dot.
fn dotted<'a>(input: &mut Input<'a>) -> Parsed<Name<'a>> {
    let span = token(Kind::Dotted).parse_next(input)?;
    Ok(Name { text: &input.slice(span)[1..], span })
}

fn required<'a, T>(mut rule: impl Rule<'a, T>, what: &'static str) -> impl Rule<'a, T> {
    move |input: &mut Input<'a>| match rule.parse_next(input) {
        Err(Error::Absent(_)) => Err(input.expected(what)),
        result => result,
    }
}

fn expect<'a>(kind: Kind, what: &'static str) -> impl Rule<'a, Span> {
    required(token(kind), what)
}

fn semicolon(input: &mut Input) -> Parsed<Span> {
    expect(Kind::Semicolon, "`;`").parse_next(input)
}

fn identifier<'a>(input: &mut Input<'a>) -> Parsed<Name<'a>> {
    expect(Kind::Identifier, "a name").parse_next(input).map(|span| input.name(span))
}

/// A string's contents.
fn string<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    let span = expect(Kind::String, "a string").parse_next(input)?;
    Ok(input.slice(Span { start: span.start + 1, end: span.end - 1 }))
}

/// One or more.
fn commas<'a, T>(item: impl Rule<'a, T>) -> impl Rule<'a, Vec<T>> {
    separated(1.., item, token(Kind::Comma))
}

/// Zero or more, up to and including `close`. The caller has consumed the opening bracket.
fn commas_until<'a, T>(item: impl Rule<'a, T>, close: Kind, what: &'static str) -> impl Rule<'a, Vec<T>> {
    let mut items = commas(item);
    move |input: &mut Input<'a>| {
        let items = if input.kind() == close { Vec::new() } else { items.parse_next(input)? };
        expect(close, what).parse_next(input)?;
        Ok(items)
    }
}

fn parenthesized<'a, T>(inner: impl Rule<'a, T>) -> impl Rule<'a, T> {
    delimited(expect(Kind::OpenParen, "`(`"), inner, expect(Kind::CloseParen, "`)`"))
}

fn pragma<'a>(input: &mut Input<'a>) -> Parsed<Vec<&'a str>> {
    delimited(keyword(".pragma"), commas(string), semicolon).parse_next(input)
}
