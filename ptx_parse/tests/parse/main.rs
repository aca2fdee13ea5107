//! The parser, through its public interface.

mod constants;
mod declarations;
mod errors;
mod instructions;
mod robustness;

use ptx_parse::ast::{Body, Module};

const HEADER: &str = ".version 8.8\n.target sm_80\n.address_size 64\n";

/// The tree borrows from its text, which is leaked so that a test can hold on to both.
fn module_with_errors(items: &str) -> Module<'static> {
    ptx_parse::parse_module(format!("{HEADER}{items}").leak()).unwrap()
}

fn module(items: &str) -> Module<'static> {
    let module = module_with_errors(items);
    assert_eq!(module.broken, [], "in {items}");
    module
}

fn body_with_errors(statements: &str) -> Body<'static> {
    let module = module(&format!(".entry k() {{\n{statements}\n}}"));
    module.parse_body(module.functions[0].body.unwrap())
}

fn body(statements: &str) -> Body<'static> {
    let body = body_with_errors(statements);
    assert_eq!(body.errors, [], "in {statements}");
    body
}
