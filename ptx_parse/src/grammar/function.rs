//! The heads of kernels, functions and call prototypes.

use winnow::Parser;
use winnow::combinator::{opt, preceded, separated};

use super::constant::number;
use super::variable::{attributes, name_or_sink, parameter};
use super::{accept, commas, commas_until, identifier, pragma, token};
use crate::ast::{Function, FunctionDirective, Linkage, Signature, Variable};
use crate::input::{Input, Parsed};
use crate::lexer::Kind;

pub(super) fn starts_function(directive: &str) -> bool {
    matches!(directive, ".entry" | ".func")
}

/// From `.entry` or `.func` up to the body or the `;`.
pub(super) fn function_head<'a>(input: &mut Input<'a>, linkage: Linkage) -> Parsed<Function<'a>> {
    let is_kernel = input.directive() == ".entry";
    input.advance();
    let attributes = opt(attributes).parse_next(input)?.unwrap_or_default();
    let results = if is_kernel { Vec::new() } else { parameter_list(input)? };
    let name = identifier(input)?;
    let signature = after_name(input, results).map_err(|error| error.within(name))?;
    Ok(Function { name, is_kernel, linkage, attributes, signature, body: None })
}

/// What follows `.callprototype`, up to the `;`.
pub(super) fn prototype<'a>(input: &mut Input<'a>) -> Parsed<Signature<'a>> {
    let (results, _) = (parameter_list, name_or_sink).parse_next(input)?;
    after_name(input, results)
}

fn after_name<'a>(input: &mut Input<'a>, results: Vec<Variable<'a>>) -> Parsed<Signature<'a>> {
    let mut signature = Signature { results, parameters: parameter_list(input)?, directives: Vec::new() };
    loop {
        let start = input.next.span;
        let Some(directive) = directive(input)? else { return Ok(signature) };
        signature.directives.push((directive, input.span_since(start)));
    }
}

fn parameter_list<'a>(input: &mut Input<'a>) -> Parsed<Vec<Variable<'a>>> {
    let list = preceded(token(Kind::OpenParen), commas_until(parameter, Kind::CloseParen, "`,` or `)`"));
    Ok(opt(list).parse_next(input)?.unwrap_or_default())
}

fn directive<'a>(input: &mut Input<'a>) -> Parsed<Option<FunctionDirective<'a>>> {
    use FunctionDirective::*;
    let arguments: fn(&mut Input<'a>) -> Parsed<FunctionDirective<'a>> = match input.directive() {
        ".maxnreg" => |input| number(input).map(MaxNReg),
        ".maxntid" => |input| extent(input).map(MaxNTid),
        ".reqntid" => |input| extent(input).map(ReqNTid),
        ".minnctapersm" => |input| number(input).map(MinNCtaPerSm),
        ".maxnctapersm" => |input| number(input).map(MaxNCtaPerSm),
        ".reqnctapercluster" => |input| extent(input).map(ReqNCtaPerCluster),
        ".maxclusterrank" => |input| number(input).map(MaxClusterRank),
        ".minperctamemory" => |input| number(input).map(MinPerCtaMemory),
        ".language" => |input| commas(language).map(|_| Language).parse_next(input),
        ".explicitcluster" => |_| Ok(ExplicitCluster),
        ".blocksareclusters" => |_| Ok(BlocksAreClusters),
        ".noreturn" => |_| Ok(NoReturn),
        ".abi_preserve" => |input| number(input).map(AbiPreserve),
        ".abi_preserve_control" => |input| number(input).map(AbiPreserveControl),
        ".pragma" => return Ok(Some(Pragma(pragma(input)?))),
        _ => return Ok(None),
    };
    input.advance();
    arguments(input).map(Some)
}

/// By name or by number.
fn language(input: &mut Input) -> Parsed<()> {
    if accept(input, Kind::String) { Ok(()) } else { number::<u32>(input).map(drop) }
}

fn extent(input: &mut Input) -> Parsed<[u32; 3]> {
    let given: Vec<u32> = separated(1..=3, number::<u32>, token(Kind::Comma)).parse_next(input)?;
    Ok(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1)))
}
