//! Literals and constant expressions, which are evaluated as they are read (PTX ISA, "Constants").
//!
//! Where the manual is silent or contradicts itself, the values are those that `ptxas` computes.

use winnow::Parser;
use winnow::combinator::{opt, preceded};

use super::{accept, expect, parenthesized, token};
use crate::ast::Constant::{self, F32, F64, Signed, Unsigned};
use crate::input::{Error, Input, Parsed};
use crate::lexer::Kind;

const WARP_SIZE: i64 = 32;

type Evaluated = Result<Constant, &'static str>;

pub(super) fn expression(input: &mut Input) -> Parsed<Constant> {
    let start = input.next.span;
    let condition = binary(input, 0)?;
    if !accept(input, Kind::Question) {
        return Ok(condition);
    }
    let (yes, _, no) = input.nested(|input| (expression, expect(Kind::Colon, "`:`"), expression).parse_next(input))?;
    match condition.integer() {
        // `ptxas` keeps the chosen operand's signedness, whatever the other's is.
        Some(condition) if yes.integer().is_some() == no.integer().is_some() => {
            Ok(if condition != 0 { yes } else { no })
        }
        _ => Err(Error::new("`?:` needs an integer and then two values of one kind", input.span_since(start))),
    }
}

pub(super) fn integer_expression(input: &mut Input) -> Parsed<u64> {
    let start = input.next.span;
    expression(input)?.integer().ok_or_else(|| Error::new("expected an integer", input.span_since(start)))
}

/// What follows a name in `name+4`, `name+-4` or `name-4`, if anything does.
pub(super) fn offset(input: &mut Input) -> Parsed<Option<i64>> {
    let offset = match input.kind() {
        Kind::Minus => Some(integer_expression(input)?),
        _ => opt(preceded(token(Kind::Plus), integer_expression)).parse_next(input)?,
    };
    Ok(offset.map(|offset| offset as i64))
}

/// An integer literal alone, as directives take it.
pub(super) fn number<T: TryFrom<u64>>(input: &mut Input) -> Parsed<T> {
    if !matches!(input.kind(), Kind::Integer | Kind::WarpSize) {
        return Err(input.expected("an integer"));
    }
    let span = input.next.span;
    let value = literal(input)?.integer().and_then(|value| T::try_from(value).ok());
    value.ok_or_else(|| Error::new("the number is too large", span))
}

fn literal(input: &mut Input) -> Parsed<Constant> {
    let span = input.next.span;
    let text = input.slice(span);
    let value = match input.kind() {
        Kind::WarpSize => Some(Signed(WARP_SIZE)),
        Kind::Integer => integer_literal(text),
        Kind::F32Bits => u32::from_str_radix(&text[2..], 16).ok().map(F32),
        Kind::F64Bits => u64::from_str_radix(&text[2..], 16).ok().map(F64),
        Kind::Decimal => text.parse().ok().filter(|value: &f64| value.is_finite()).map(float),
        _ => return Err(input.expected("a value")),
    };
    input.advance();
    value.ok_or_else(|| Error::new("the number is malformed or does not fit in 64 bits", span))
}

fn integer_literal(text: &str) -> Option<Constant> {
    let digits = text.strip_suffix('U').unwrap_or(text);
    let value = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&digits[2..], 2),
        [b'0', ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    let value = value.ok()?;
    Some(integer(value, digits.len() < text.len() || value > i64::MAX as u64))
}

fn integer(bits: u64, unsigned: bool) -> Constant {
    if unsigned { Unsigned(bits) } else { Signed(bits as i64) }
}

fn float(value: f64) -> Constant {
    F64(value.to_bits())
}

fn truth(value: bool) -> Constant {
    Signed(value.into())
}

fn unary(input: &mut Input) -> Parsed<Constant> {
    let start = input.next.span;
    let value = match input.kind() {
        operator @ (Kind::Plus | Kind::Minus | Kind::Bang | Kind::Tilde) => {
            input.advance();
            apply_unary(operator, input.nested(unary)?)
        }
        Kind::OpenParen if input.second_kind() == Kind::Dotted => {
            let unsigned = parenthesized(cast).parse_next(input)?;
            input.nested(unary)?.integer().map(|bits| integer(bits, unsigned)).ok_or("only an integer can be cast")
        }
        Kind::OpenParen => return input.nested(|input| parenthesized(expression).parse_next(input)),
        _ => return literal(input),
    };
    value.map_err(|message| Error::new(message, input.span_since(start)))
}

/// Whether the cast is to unsigned.
fn cast(input: &mut Input) -> Parsed<bool> {
    let unsigned = match input.directive() {
        ".u64" => true,
        ".s64" => false,
        _ => return Err(input.expected("`.s64` or `.u64`")),
    };
    input.advance();
    Ok(unsigned)
}

fn apply_unary(operator: Kind, value: Constant) -> Evaluated {
    Ok(match (operator, value, value.integer()) {
        (Kind::Plus, ..) => value,
        (Kind::Minus, F32(bits), _) => F32(bits ^ (1 << 31)),
        (Kind::Minus, F64(bits), _) => F64(bits ^ (1 << 63)),
        (Kind::Minus, _, Some(bits)) => integer(bits.wrapping_neg(), matches!(value, Unsigned(_))),
        (Kind::Bang, _, Some(bits)) => truth(bits == 0),
        (Kind::Tilde, _, Some(bits)) => Unsigned(!bits),
        _ => return Err("the operator needs an integer"),
    })
}

fn precedence(operator: Kind) -> Option<u8> {
    Some(match operator {
        Kind::OrOr => 1,
        Kind::AndAnd => 2,
        Kind::Or => 3,
        Kind::Xor => 4,
        Kind::And => 5,
        Kind::Equal | Kind::NotEqual => 6,
        Kind::Less | Kind::LessEqual | Kind::Greater | Kind::GreaterEqual => 7,
        Kind::ShiftLeft | Kind::ShiftRight => 8,
        Kind::Plus | Kind::Minus => 9,
        Kind::Star | Kind::Slash | Kind::Percent => 10,
        _ => return None,
    })
}

/// An expression whose operators all bind tighter than `above`.
fn binary(input: &mut Input, above: u8) -> Parsed<Constant> {
    let start = input.next.span;
    let mut left = unary(input)?;
    while let Some(level) = precedence(input.kind()).filter(|&level| level > above) {
        let operator = input.advance().kind;
        let right = input.nested(|input| binary(input, level))?;
        left = apply_binary(operator, left, right).map_err(|message| Error::new(message, input.span_since(start)))?;
    }
    Ok(left)
}

fn apply_binary(operator: Kind, left: Constant, right: Constant) -> Evaluated {
    if let (F64(left), F64(right)) = (left, right) {
        return apply_float(operator, f64::from_bits(left), f64::from_bits(right));
    }
    let (Some(a), Some(b)) = (left.integer(), right.integer()) else {
        return Err("the operands must be both integers or both 64-bit floats");
    };
    let left_unsigned = matches!(left, Unsigned(_));
    let unsigned = left_unsigned || matches!(right, Unsigned(_));
    let bits = match operator {
        Kind::Plus => a.wrapping_add(b),
        Kind::Minus => a.wrapping_sub(b),
        Kind::Star => a.wrapping_mul(b),
        Kind::Slash | Kind::Percent if b == 0 => return Err("division by zero"),
        Kind::Slash if unsigned => a / b,
        Kind::Slash => (a as i64).wrapping_div(b as i64) as u64,
        Kind::Percent => return Ok(Unsigned(a % b)),
        Kind::And => a & b,
        Kind::Or => a | b,
        Kind::Xor => a ^ b,
        Kind::ShiftLeft => return Ok(integer(a << (b % 64), left_unsigned)),
        Kind::ShiftRight if left_unsigned => return Ok(Unsigned(a >> (b % 64))),
        Kind::ShiftRight => return Ok(Signed(a as i64 >> (b % 64))),
        Kind::AndAnd => return Ok(truth(a != 0 && b != 0)),
        Kind::OrOr => return Ok(truth(a != 0 || b != 0)),
        _ if unsigned => return compare(operator, a, b),
        _ => return compare(operator, a as i64, b as i64),
    };
    Ok(integer(bits, unsigned))
}

fn apply_float(operator: Kind, a: f64, b: f64) -> Evaluated {
    Ok(float(match operator {
        Kind::Plus => a + b,
        Kind::Minus => a - b,
        Kind::Star => a * b,
        Kind::Slash if b == 0.0 => return Err("division by zero"),
        Kind::Slash => a / b,
        _ => return compare(operator, a, b),
    }))
}

fn compare<T: PartialOrd>(operator: Kind, a: T, b: T) -> Evaluated {
    Ok(truth(match operator {
        Kind::Equal => a == b,
        Kind::NotEqual => a != b,
        Kind::Less => a < b,
        Kind::LessEqual => a <= b,
        Kind::Greater => a > b,
        Kind::GreaterEqual => a >= b,
        _ => return Err("the operator needs integers"),
    }))
}
