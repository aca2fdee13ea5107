//! Recovery, and the whole text of messages.

use ptx_parse::ast::{Module, Statement};
use ptx_parse::{Diagnostic, Span, parse_module};

use crate::{body_with_errors, module, module_with_errors};

fn first_body_error(module: &Module) -> String {
    module.parse_body(module.functions[0].body.unwrap()).errors[0].render("a.ptx", module.text)
}

#[test]
fn an_error_shows_its_place_and_line() {
    let expected = "\
error: expected `,` or `;`, found `b`
 --> a.ptx:5:27
  |
5 |     /* größe */ add.u32 d, a b;
  |                              ^";
    let text = ".entry k() {\n\t/* größe */ add.u32 d, a b;\n}";
    assert_eq!(first_body_error(&module(text)), expected);
    assert_eq!(first_body_error(&module(&text.replace('\n', "\r\n"))), first_body_error(&module(text)));
}

#[test]
fn help_follows_the_line_and_only_one_line_is_shown() {
    let text = format!("{}call f,\n(a);", "\n".repeat(99));
    let error = Diagnostic::new("no such function", Span::new(99..text.len())).with_help("link the other module");
    let expected = "\
error: no such function
   --> a.ptx:100:1
    |
100 | call f,
    | ^^^^^^^
    |
    = help: link the other module";
    assert_eq!(error.render("a.ptx", &text), expected);
}

#[test]
fn a_long_line_is_cut_and_keeps_its_column() {
    let module = module_with_errors(&format!(".global .u8 x[] = {{{0}?{0}1}};", "1,".repeat(100_000)));
    let around = "1,".repeat(35);
    let expected = format!(
        "error: expected a value, found `?`\n --> a.ptx:4:200020\n  |\n4 | ...{around}?{around}...\n  | {}^",
        " ".repeat(73)
    );
    assert_eq!(module.broken[0].error.render("a.ptx", module.text), expected);
}

#[test]
fn bad_headers() {
    let expected = "\
error: expected `.version` at the start of the module, found the end of the text
 --> a.ptx:1:1
  |
1 |
  | ^";
    assert_eq!(parse_module("").unwrap_err().render("a.ptx", ""), expected);
    for (text, message) in [
        ("\u{7f}ELF", "expected `.version` at the start of the module, found `\\u{7f}`"),
        ("#include <a>", "expected `.version` at the start of the module, found a line for the C preprocessor"),
        (".version 8", "expected a version such as `8.0`, found `8`"),
        (".version 8.0 /* ", "expected `.target`, found a comment that is never closed"),
        (".version 8.0 .target gfx1100", "unknown target"),
        (".version 8.0 .target debug", "the target names no architecture such as `sm_80`"),
        (".version 8.0 .target sm_80 .address_size 16", "the address size must be 32 or 64"),
    ] {
        assert_eq!(parse_module(text).unwrap_err().message, message);
    }
}

#[test]
fn a_bad_statement_costs_only_itself() {
    for (statements, expected) in [
        (".unknown {a,b}, c; ret;", "ret"),
        ("one; mov.b64 {a b}, c; two;", "one two"),
        ("{ one; bad ? } two;", "{ one } two"),
        ("@p { one; two; } three;", "{ two } three"),
        (".reg .b33 r; é; one;", "one"),
    ] {
        let body = body_with_errors(statements);
        let word = |statement: &Statement<'static>| match statement {
            Statement::Instruction(instruction) => instruction.opcode.text,
            Statement::OpenScope => "{",
            Statement::CloseScope => "}",
            other => panic!("{other:?}"),
        };
        assert_eq!(body.statements.iter().map(word).collect::<Vec<_>>().join(" "), expected);
        assert!(!body.errors.is_empty(), "{statements}");
    }
}

#[test]
fn a_bad_item_is_named_and_spares_its_neighbours() {
    for (item, is_kernel, message) in [
        (".entry bad(.param .u33 p) { ret; }", true, "expected a variable's type, found `.u33`"),
        (".visible .entry bad(.param .u64 .ptr .global p { ret; }", true, "expected `,` or `)`, found `{`"),
        (".entry bad() .newdirective 3 { { } ret; }", true, "expected `{`, found `.newdirective`"),
        (".entry bad() { { ret; }", true, "this `{` is never closed"),
        (".entry bad() { one; } .reg .b32 r; two; }", true, "this `}` closes nothing"),
        (".func bad() { .extern .func f(); ret;", false, "this `{` is never closed"),
        (".global .u32 bad[2] = {1 2};", false, "expected `,` or `}`, found `2`"),
        (".global .u32 bad = 1 }", false, "expected `;`, found `}`"),
        (".global .u32 bad", false, "expected `;`, found `.visible`"),
        (".global .u32 bad[2][];", false, "only an array's first dimension can be left out"),
    ] {
        let module = module_with_errors(&format!(".entry before() {{ }}\n{item}\n.visible .entry after() {{ ret; }}"));
        let functions: Vec<_> = module.functions.iter().map(|function| function.name.text).collect();
        assert_eq!(functions, ["before", "after"], "{item}");
        let broken = module.broken.last().unwrap();
        assert_eq!((broken.name.unwrap().text, broken.is_kernel, &*broken.error.message), ("bad", is_kernel, message));
    }
}
