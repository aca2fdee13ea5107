//! Finding the end of a `{ }` block without parsing it.

use super::function::starts_function;
use super::variable::linkage;
use crate::Span;
use crate::input::Input;
use crate::lexer::{Kind, token_at};

/// Moves past the block that starts at the next token. If it is never closed, gives `None`.
pub(super) type SkipBlock = fn(&mut Input) -> Option<Span>;

/// Looks only at braces and at what can hide one. A block that is not closed swallows the rest of the module.
pub(super) fn quickly(input: &mut Input) -> Option<Span> {
    let text = input.text.as_bytes();
    let start = input.next.span;
    let mut position = start.range().end;
    let mut depth = 1usize;
    while depth > 0 {
        let stop = position + memchr::memchr3(b'{', b'}', b'/', &text[position..])?;
        // A string, `#line` or `@@DWARF` that hides `stop` began on its line, which must then be read as tokens.
        let line = memchr::memrchr(b'\n', &text[position..stop]).map_or(position, |newline| position + newline);
        let may_be_hidden = memchr::memchr3(b'"', b'#', b'@', &text[line..stop]).is_some();
        let mut token_start = if may_be_hidden { line } else { stop };
        position = loop {
            let token = token_at(input.text, token_start);
            match token.kind {
                Kind::OpenBrace => depth += 1,
                Kind::CloseBrace => depth -= 1,
                Kind::End => return None,
                _ => {}
            }
            token_start = token.span.range().end;
            if token_start > stop {
                break token_start;
            }
        };
    }
    input.jump_to(position as u32);
    Some(input.span_since(start))
}

/// Reads every token, and gives up at the next function definition, so that a missing `}` costs one function.
pub(super) fn carefully(input: &mut Input) -> Option<Span> {
    let start = input.advance().span;
    let mut depth = 1usize;
    while depth > 0 {
        match input.kind() {
            Kind::OpenBrace => depth += 1,
            Kind::CloseBrace => depth -= 1,
            Kind::End => return None,
            Kind::Dotted if starts_definition(*input) => return None,
            _ => {}
        }
        input.advance();
    }
    Some(input.span_since(start))
}

/// For a block that holds text of another language, in which braces and quotes mean nothing.
pub(super) fn embedded_source(input: &mut Input) -> Option<Span> {
    let start = input.next.span;
    let mut depth = 0usize;
    loop {
        if input.directive() == ".source_begin" {
            let source = input.next.span.range().end;
            input.jump_to((source + input.text[source..].find(".source_end")?) as u32);
        }
        match input.advance().kind {
            Kind::OpenBrace => depth += 1,
            Kind::CloseBrace if depth == 1 => return Some(input.span_since(start)),
            Kind::CloseBrace => depth -= 1,
            Kind::End => return None,
            _ => {}
        }
    }
}

/// Declarations of functions, unlike definitions, can stand in a body.
fn starts_definition(mut input: Input) -> bool {
    linkage(&mut input);
    if !starts_function(input.directive()) {
        return false;
    }
    loop {
        input.advance();
        match input.kind() {
            Kind::OpenBrace => return true,
            Kind::Dotted if input.directive() == ".pragma" => return true,
            Kind::Semicolon | Kind::CloseBrace | Kind::End => return false,
            _ if starts_function(input.directive()) => return false,
            _ => {}
        }
    }
}
