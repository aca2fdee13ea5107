//! `wgmma`, with its factors in the canonical layouts of the PTX manual.

use crate::case::{Case, check};
use crate::host::{Form, Matrix};
use crate::mma::{factor_place, sum_place};

/// A way to lay a factor out.
#[derive(Clone, Copy)]
struct Storage {
    /// The bytes that the swizzle spans, or 16 for none.
    span: usize,
    is_transposed: bool,
}

/// Puts the lines of a factor in shared memory at `start`, and gives the register with their descriptor.
fn describe(
    case: &mut Case,
    name: &str,
    matrix: &Matrix,
    lines_are_rows: bool,
    storage: Storage,
    start: usize,
) -> String {
    let (Storage { span, is_transposed }, bits) = (storage, matrix.element.bits());
    let (lines, depth) = if lines_are_rows { (matrix.rows, matrix.columns) } else { (matrix.columns, matrix.rows) };
    let (chunk, chunks) = (128 / bits, span / 16);
    let (leading, stride) = match (span, is_transposed) {
        (16, _) => (144, 320),
        (_, false) => (16, 8 * span),
        (_, true) => (16 * span, 8 * span),
    };
    for (line, k) in (0..lines).flat_map(|line| (0..depth).map(move |k| (line, k))) {
        let (bytes, element) = match (span, is_transposed) {
            (16, false) => (line % 8 * 16 + line / 8 * stride + k / chunk * leading, k % chunk),
            (_, false) => (line % 8 * span + line / 8 * stride + k / chunk * 16, k % chunk),
            (16, true) => (line / chunk * stride + k % 8 * 16 + k / 8 * leading, line % chunk),
            (_, true) => (
                line / chunk % chunks * 16 + line / chunk / chunks * leading + k % 8 * span + k / 8 * stride,
                line % chunk,
            ),
        };
        let swizzled = bytes ^ ((bytes >> 7) % chunks) << 4;
        case.provide(
            8 * (start + swizzled) + element * bits,
            bits,
            matrix.code(if lines_are_rows { (line, k) } else { (k, line) }),
        );
    }
    let mode = [16, 128, 64, 32].iter().position(|&bytes| bytes == span).unwrap();
    let fields = leading >> 4 << 16 | stride >> 4 << 32 | (start >> 7 & 7) << 49 | mode << 62;
    case.line(&format!(".reg .b64 {name}; add.u32 %row, %shared, {start}; bfe.u32 %row, %row, 4, 14"));
    case.line(&format!("cvt.u64.u32 {name}, %row; or.b64 {name}, {name}, {fields:#x}"));
    name.into()
}

fn product(seed: usize, form: Form, a_storage: Option<Storage>, b_storage: Storage) -> Case {
    let mut case = Case::new(seed, 128);
    let inputs @ [a, b, c] = &form.inputs(&mut case.random);
    let in_warp = |thread: usize, (row, column): (usize, usize)| (16 * (thread / 32) + row, column);
    let sum_layout = |thread, i| in_warp(thread, sum_place(thread, i));
    let first = match a_storage {
        Some(storage) => describe(&mut case, "%a", a, true, storage, 0),
        None => case.input(&[a], &|thread, i| in_warp(thread, factor_place(a.element, 16, thread, i))).to_string(),
    };
    // Some patterns start off their boundary.
    let start = 8192 + if b_storage.span == 128 { 128 * case.random.below(3) } else { 0 };
    let second = describe(&mut case, "%b", b, false, b_storage, start);
    let sums = case.input(&[c], &sum_layout);

    let keeps = !seed.is_multiple_of(3);
    let signs = [(); 2].map(|()| if c.element.0 == "s32" { 1 } else { [1, -1][case.random.below(2)] });
    let mut operands = vec![sums.to_string(), first, second, "%keep".into()];
    if c.element.0 != "s32" {
        operands.extend(signs.map(|sign: i32| sign.to_string()));
    }
    if a.element.bits() == 16 {
        operands
            .extend(a_storage.iter().chain([&b_storage]).map(|storage| u8::from(storage.is_transposed).to_string()));
    }
    case.line(&format!("setp.{}.u64 %keep, %global, 0", if keeps { "ne" } else { "eq" }));
    case.line("fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned");
    let (shape, types) = (form.shape_name(), form.types[..3].join("."));
    case.test(&format!("wgmma.mma_async.sync.aligned.{shape}.{types}{} {}", form.modifier, operands.join(", ")));
    case.line("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0");
    case.output(&sums, &[&form.product(inputs, (signs[0] * signs[1]).into(), keeps.into())], &sum_layout);
    case
}

const SPANS: [usize; 4] = [16, 32, 64, 128];

#[test]
fn every_layout() {
    let storages = [false, true].map(|is_transposed| SPANS.map(|span| Storage { span, is_transposed })).concat();
    let forms = Form::all(&["64x72x16 f32 f16 f16 f32"]);
    let case = |index: usize| product(index, forms[0], Some(storages[(index + 3) % 8]), storages[index]);
    check("wgmma_layouts", "sm_90a", &(0..8).map(case).collect::<Vec<_>>());
}

#[test]
fn every_type() {
    let forms = Form::all(&[
        "64x8x16|64x256x16 f16 f16 f16 f16",
        "64x24x16 f32 bf16 bf16 f32",
        "64x16x8 f32 tf32 tf32 f32",
        "64x16x32 f32 e4m3|e5m2 e4m3|e5m2 f32",
        "64x8x32 f16 e4m3|e5m2 e4m3|e5m2 f16",
        "64x16x32 s32 s8|u8 s8|u8 s32 |.satfinite",
        "64x24x256 s32 b1 b1 s32 .and.popc",
    ]);
    let storage = |index: usize| Storage { span: SPANS[index % 4], is_transposed: false };
    let both = |(index, form): (usize, Form)| {
        [product(index, form, None, storage(index)), product(index + 1, form, Some(storage(index + 2)), storage(index))]
    };
    check("wgmma_types", "sm_90a", &forms.into_iter().enumerate().flat_map(both).collect::<Vec<_>>());
}
