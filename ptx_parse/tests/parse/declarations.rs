use ptx_parse::ast::{Attribute, FunctionDirective, Initializer, Linkage, PointerAttribute, StateSpace, Type};
use ptx_parse::parse_module;

use crate::module;

#[test]
fn headers() {
    let header = parse_module("// note\n.version 9.10 .target sm_100a, debug .address_size 64\0\0").unwrap().header;
    assert_eq!((header.version, header.architecture, header.targets[1].text), ((9, 10), 100, "debug"));
    assert_eq!(header.address_size.unwrap().0, 64);

    let old = ".version 1.4\n.target compute_10, map_f64_to_f32\n.tex .u32 t;\n.const[2] .u32 c;\n.extern .func f\n\
               @@DWARF .byte 0x2b\n.entry k { .param .u32 n; exit; }";
    let old = parse_module(old).unwrap();
    assert_eq!((old.header.architecture, old.header.address_size, &old.broken[..]), (10, None, &[][..]));
    assert_eq!((old.variables.len(), old.functions.len()), (2, 2));
}

#[test]
fn variables() {
    let module = module(
        ".visible .global .attribute(.managed, .unified(19, 95)) .align 16 .v2 .f32 a[][3], b;
         .extern .shared .align 4 .b8 c[]; .align 8 .const .u16 d<4>;",
    );
    let [a, b, c, d] = &module.variables[..] else { panic!("{:?}", module.variables) };
    assert_eq!((a.linkage, a.space, a.ty, a.lanes), (Linkage::Visible, StateSpace::Global, Type::F32, 2));
    assert_eq!(a.attributes, [Attribute::Managed, Attribute::Unified(19, 95)]);
    assert_eq!(a.dimensions, [None, Some(3)]);
    assert_eq!((b.name.text, b.linkage, b.align, b.dimensions.len()), ("b", Linkage::Visible, Some(16), 0));
    assert_eq!((c.linkage, c.space, &c.dimensions[..]), (Linkage::Extern, StateSpace::Shared, &[None][..]));
    assert_eq!((d.space, d.align, d.count), (StateSpace::Const, Some(8), Some(4)));
}

fn describe(initializer: &Initializer) -> String {
    match initializer {
        Initializer::Constant(constant) => constant.integer().unwrap().to_string(),
        Initializer::Address(address) => {
            let space = if address.generic { "generic " } else { "" };
            let byte = address.byte.map_or(String::new(), |byte| format!(" byte {byte}"));
            format!("{space}{}{:+}{byte}", address.symbol.text, address.offset)
        }
        Initializer::List(items) => format!("[{}]", items.iter().map(describe).collect::<Vec<_>>().join(", ")),
        Initializer::Fields(fields) => fields.iter().map(|(name, _)| name.text).collect::<Vec<_>>().join(" "),
    }
}

#[test]
fn initializers() {
    for (declaration, expected) in [
        (".s32 x[3][2] = {{1, 2}, {3}, {}}", "[[1, 2], [3], []]"),
        (
            ".u64 x[] = {f, a+4*2, generic(a), generic(a)+-8, generic}",
            "[f+0, a+8, generic a+0, generic a-8, generic+0]",
        ),
        (".u8 x[] = {0xff(a+4), 0xFF00000000000000(generic(a)+4)}", "[a+4 byte 0, generic a+4 byte 7]"),
        (".samplerref x = {filter_mode = nearest, normalized_coords = 1}", "filter_mode normalized_coords"),
    ] {
        let module = module(&format!(".global {declaration};"));
        assert_eq!(describe(module.variables[0].initializer.as_ref().unwrap()), expected);
    }
}

#[test]
fn functions() {
    let module = module(
        r#".extern .func (.param .b32 r) vprintf (.param .b64 a, .param .b64 b);
        .weak .func .attribute(.unified(1, 2)) f(.reg .v2 .b32 v) .noreturn .abi_preserve 4 { trap; }
        .alias g, f;
        .visible .entry k(.param .u64 .ptr .align 1 p, .param .u64 .ptr.global q, .param .align 8 .b8 s[24])
        .maxntid 16, 2 .pragma "nounroll"; .minnctapersm 2 .explicitcluster { { } }"#,
    );
    let [vprintf, f, k] = &module.functions[..] else { panic!("{:?}", module.functions) };
    assert_eq!((vprintf.body, vprintf.signature.results.len(), vprintf.signature.parameters.len()), (None, 1, 2));
    assert_eq!((f.is_kernel, f.linkage, &module.text[f.body.unwrap().range()]), (false, Linkage::Weak, "{ trap; }"));
    assert_eq!((module.aliases[0].name.text, module.aliases[0].target.text), ("g", "f"));

    let [p, q, s] = &k.signature.parameters[..] else { panic!("{k:?}") };
    assert_eq!((p.align, p.pointer), (None, Some(PointerAttribute { space: None, align: Some(1) })));
    assert_eq!(q.pointer, Some(PointerAttribute { space: Some(StateSpace::Global), align: None }));
    assert_eq!((s.align, s.pointer, &s.dimensions[..]), (Some(8), None, &[Some(24)][..]));
    use FunctionDirective::*;
    let directives: Vec<_> = k.signature.directives.iter().map(|(directive, _)| directive.clone()).collect();
    assert_eq!(directives, [MaxNTid([16, 2, 1]), Pragma(vec!["nounroll"]), MinNCtaPerSm(2), ExplicitCluster]);
}

#[test]
fn debug_information() {
    let module = module(
        r#".file 1 "C:\données\" .file 2 "b.cu", 1339013327, 64118
        .section .debug_info { .b32 end-begin begin: .b8 2, 0 .b32 .debug_loc+0x4 end: }
        .section .debug_str { .b8 125 // }
        }"#,
    );
    assert_eq!((module.files[0].path, module.files[1].index), (r"C:\données\", 2));
    assert_eq!(module.sections.iter().map(|name| name.text).collect::<Vec<_>>(), ["debug_info", "debug_str"]);
}

#[test]
fn directives_of_isa_9_4() {
    let module = module(
        r#".nv_intermediate_source_section { .code_block { .ir_name: "TileIR" .sourceFileName: 2
            .source_begin } /* " .entry .source_end } }
        .entry k() .language "ptx", 0x7 .minperctamemory 2048 { .loc 1 2 3 .loc_intermediate 2 23 6 ret; }"#,
    );
    let [kernel] = &module.functions[..] else { panic!("{:?}", module.functions) };
    let directives: Vec<_> = kernel.signature.directives.iter().map(|(directive, _)| directive.clone()).collect();
    assert_eq!(directives, [FunctionDirective::Language, FunctionDirective::MinPerCtaMemory(2048)]);
    let body = module.parse_body(kernel.body.unwrap());
    assert_eq!((body.statements.len(), body.errors), (2, vec![]));
}

#[test]
fn hidden_braces_do_not_end_a_body() {
    for hidden in ["// }\n", "/* } \" \n } */", ".pragma \"}\", \"//\", \"/*\";", "# 1 }\n", "@p mov.b64 d, {a, 4/2};"]
    {
        let module = module(&format!(".entry a() {{ {hidden} ret; }} .entry b() {{ }}"));
        assert_eq!(module.text[module.functions[0].body.unwrap().range()], format!("{{ {hidden} ret; }}"));
        assert_eq!(module.functions[1].name.text, "b");
    }
}
