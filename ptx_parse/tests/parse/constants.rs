//! Values are from the manual's chapter on constants, or, where marked, from what `ptxas` puts in a cubin.

use ptx_parse::ast::Constant::{self, F32, F64, Signed, Unsigned};
use ptx_parse::ast::Initializer;

use crate::{module, module_with_errors};

fn check(cases: &[(&str, Constant)]) {
    for &(expression, expected) in cases {
        let module = module(&format!(".global .b64 x = {expression};"));
        assert_eq!(module.variables[0].initializer, Some(Initializer::Constant(expected)), "{expression}");
    }
}

fn float(value: f64) -> Constant {
    F64(value.to_bits())
}

#[test]
fn literals() {
    check(&[
        ("0", Signed(0)),
        ("0123", Signed(83)),
        ("0b101", Signed(5)),
        ("0X1f", Signed(31)),
        ("42U", Unsigned(42)),
        ("0xfabc123400000000", Unsigned(0xfabc123400000000)),
        ("9223372036854775807", Signed(i64::MAX)),
        ("WARP_SZ", Signed(32)),
        ("0F3f800000", F32(0x3f800000)),
        ("0f7FA00001", F32(0x7fa00001)),
        ("0d7FF0000000000001", F64(0x7ff0000000000001)),
        (".05", float(0.05)),
        ("1.", float(1.0)),
        ("1e3", float(1000.0)),
        (".5e1", float(5.0)),
        ("2.5E-1", float(0.25)),
        ("-0.0", float(-0.0)),
    ]);
}

#[test]
fn operators_and_their_types() {
    check(&[
        ("1 + 2 * 3 << 1", Signed(14)),
        ("10 - 3 - 2", Signed(5)),
        ("1 | 6 ^ 3 & 2", Signed(5)),
        ("-1U", Unsigned(u64::MAX)),
        ("-(-42)", Signed(42)),
        ("~0", Unsigned(u64::MAX)),
        ("!5 + !0", Signed(1)),
        ("-7 / 2", Signed(-3)),
        ("-8 / 2U", Unsigned((1 << 63) - 4)),
        ("-8 >> 1U", Signed(-4)),
        ("(.u64)-8 >> 60", Unsigned(15)),
        ("(.s64)~0 < 0", Signed(1)),
        ("-1 < 0U", Signed(0)),
        ("2 >= 2 == 3 > 2 && (0 || 4 != 4) == 0", Signed(1)),
        ("0 ? 1 : 0 ? 2 : 3", Signed(3)),
        ("1.5 * 2.0 - 1.0 / 4.0", float(2.75)),
        ("1.0 <= 2.0 ? 0.5 : 0.25", float(0.5)),
        ("0xFF00(1000 + 546)", Unsigned(6)),
    ]);
}

#[test]
fn as_ptxas_where_the_manual_is_unclear() {
    check(&[
        ("-7 % 3", Unsigned(0)),
        ("(-7 % 4) - 5 < 0", Signed(0)),
        ("(-8 | 0) >> 1", Signed(-4)),
        ("1 << 65", Signed(2)),
        ("8 >> 65", Signed(4)),
        ("(1 ? -1 : 1U) < 0", Signed(1)),
        ("-(0f3f800000)", F32(0xbf800000)),
    ]);
}

#[test]
fn refused() {
    for (expression, message) in [
        ("1 / 0", "division by zero"),
        ("1 % 0", "division by zero"),
        ("1.0 / 0.0", "division by zero"),
        ("1 + 1.0", "the operands must be both integers or both 64-bit floats"),
        ("0f3f800000 + 1.0", "the operands must be both integers or both 64-bit floats"),
        ("1.0 << 2.0", "the operator needs integers"),
        ("~1.0", "the operator needs an integer"),
        ("(.s64)1.0", "only an integer can be cast"),
        ("09", "the number is malformed or does not fit in 64 bits"),
        ("1e999", "the number is malformed or does not fit in 64 bits"),
        ("18446744073709551616", "the number is malformed or does not fit in 64 bits"),
        ("0xffff(1)", "a mask must select one whole byte"),
    ] {
        let module = module_with_errors(&format!(".global .b64 x = {expression};"));
        assert_eq!(module.broken[0].error.message, message, "{expression}");
    }
}
