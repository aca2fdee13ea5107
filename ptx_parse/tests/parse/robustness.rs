//! Hostile and damaged text.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ptx_parse::ast::Statement;
use ptx_parse::limits::{MAX_BODY_ERRORS, MAX_BROKEN_ITEMS, MAX_SCOPE_DEPTH};
use ptx_parse::parse_module;

use crate::{HEADER, body, body_with_errors, module, module_with_errors};

fn on_a_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(128 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn deep_expressions_are_refused() {
    on_a_small_stack(|| {
        for opening in ["(", "{", "-", "(.u64)", "1?", "1?1:", "1||1&&1|1^1&1==1<1<<1+1*("] {
            let module = module_with_errors(&format!(".global .u32 x = {};", opening.repeat(100_000)));
            assert_eq!(module.broken[0].error.message, "nested more than 64 deep", "{opening}");
        }
    });
}

#[test]
fn long_flat_text_needs_no_stack() {
    on_a_small_stack(|| {
        let long = 100_000;
        let statements = format!("{} {} a, 1{};", "// x\n/**/ ".repeat(long), "n".repeat(long), "+1".repeat(long));
        assert_eq!(body(&statements).statements.len(), 1);
    });
}

#[test]
fn limits() {
    let scopes = |depth| format!("{}{}", "{".repeat(depth), "}".repeat(depth));
    assert_eq!(body(&scopes(MAX_SCOPE_DEPTH)).statements.len(), 2 * MAX_SCOPE_DEPTH);
    assert_eq!(body_with_errors(&scopes(100_000)).errors[0].message, "scopes are nested more than 1024 deep");
    assert_eq!(body_with_errors(".reg .b32 r<99999999>;").errors[0].message, "more than 67108864 names are declared");
    assert_eq!(body_with_errors(&"?;".repeat(1000)).errors.len(), MAX_BODY_ERRORS);
    assert!(parse_module(&format!("{HEADER}{}", ".entry k { ".repeat(2 * MAX_BROKEN_ITEMS))).is_err());
}

#[test]
fn text_as_people_save_it() {
    let text = "\u{feff}.version 8.0\r\n.target\tsm_80 // 日本語\r\n.entry k()\r\n{\r\n\tret; /* é */\r\n} // end";
    let module = parse_module(text).unwrap();
    let body = module.parse_body(module.functions[0].body.unwrap());
    assert_eq!((module.broken.len(), body.errors.len(), body.statements.len()), (0, 0, 1));
}

fn soup() -> impl Strategy<Value = String> {
    let words = "{ } { } ( ) [ ] , ; ; : @ ! - + / % < > = | _ \" // /* */ # @@DWARF \n \n \r \0 é 0 1 1.5 0xff x %r1 \
                 call generic .entry .func .visible .global .reg .param .u32 .align .pragma .loc .file .section \
                 .callprototype .branchtargets .maxntid .alias .texref";
    let word = proptest::sample::select(words.split(' ').chain([" "; 20]).collect::<Vec<_>>());
    proptest::collection::vec(word, 0..60).prop_map(|words| words.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_balanced_bodies_and_errors_that_render(before in soup(), inside in soup()) {
        let text = format!("{HEADER}{before}\n.entry k() {{{inside}\n}}");
        let module = parse_module(&text).unwrap();
        let mut errors: Vec<_> = module.broken.iter().map(|item| item.error.clone()).collect();
        for span in module.functions.iter().filter_map(|function| function.body) {
            let body = module.parse_body(span);
            let count = |mark| body.statements.iter().filter(|&statement| *statement == mark).count();
            prop_assert_eq!(count(Statement::OpenScope), count(Statement::CloseScope));
            errors.extend(body.errors);
        }
        for error in errors {
            prop_assert!(error.render("a.ptx", &text).contains("--> a.ptx:"));
        }
    }

    /// An error anywhere makes the parser find the bodies by their tokens, and not by a search for braces.
    #[test]
    fn both_ways_to_skip_a_body_agree(inside in soup()) {
        let items = format!(".entry k() {{{}\n}}\n", inside.replace(".entry", "").replace(".func", ""));
        let quick = module_with_errors(&items);
        let careful = module_with_errors(&format!("{items}.global ?;"));
        prop_assert_eq!(quick.functions, careful.functions);
    }
}

#[test]
fn a_span_that_is_no_body_is_an_error() {
    let module = module("// é");
    for range in [0..5, HEADER.len() + 4..HEADER.len() + 4, 0..9999] {
        assert_eq!(module.parse_body(ptx_parse::Span::new(range)).errors.len(), 1);
    }
}
