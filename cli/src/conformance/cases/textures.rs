//! The texture unit on a small picture, against the formulas of the CUDA programming guide.

use anyhow::Result;

use crate::conformance::kit::driver::{
    self, ArrayDescription, Copy2d, CopySide, Handle, ResourceDescription, TextureDescription, result_of,
};
use crate::conformance::kit::{Buffer, Kernel, all_of, expect_words, value};

const SIDE: i32 = 8;
/// Threads cover a square of three times the picture's side, with the picture in its middle.
const SPAN: u32 = 3 * SIDE as u32;
const THREADS: u32 = SPAN * SPAN;

const FLOAT_FORMAT: u32 = 0x20;
const NORMALISED_COORDINATES: u32 = 2;

/// In CUDA's order. Each gives the texel for a coordinate, or none for the border.
const ADDRESS_MODES: [(&str, Addressing); 4] = [
    ("wrap", |at| Some(at.rem_euclid(SIDE))),
    ("clamp", |at| Some(at.clamp(0, SIDE - 1))),
    ("mirror", |at| Some(at.rem_euclid(2 * SIDE).min((-1 - at).rem_euclid(2 * SIDE)))),
    ("border", |at| (0..SIDE).contains(&at).then_some(at)),
];

type Addressing = fn(i32) -> Option<i32>;

/// Small whole numbers, so that filtering with weights of a quarter is exact.
fn texel(index: i32) -> f32 {
    (value(index as u32) % 64) as f32
}

fn picture() -> Vec<u32> {
    (0..SIDE * SIDE).map(|index| texel(index).to_bits()).collect()
}

fn texel_at(addressing: Addressing, x: i32, y: i32) -> f32 {
    addressing(x).zip(addressing(y)).map_or(0.0, |(x, y)| texel(y * SIDE + x))
}

/// Each thread's coordinates, which [`run`] leaves in `%r0` and `%r1`.
fn places() -> impl Iterator<Item = (i32, i32)> {
    (0..THREADS).map(|id| ((id % SPAN) as i32 - SIDE, (id / SPAN) as i32 - SIDE))
}

/// The body gets the object in `%in`, and leaves its answer in `%result`.
fn run(body: &str, object: u64) -> Result<Vec<u32>> {
    let body =
        format!("sub.s32 %r0, %thread, {SIDE}; sub.s32 %r1, %block, {SIDE}; {body} st.global.u32 [%mine], %result;");
    let results = Buffer::poisoned(THREADS)?;
    Kernel::new(&body)?.over(SPAN, SPAN).launch(results.address, object, 0)?;
    results.read()
}

fn picture_in_an_array() -> Result<ResourceDescription> {
    const FOR_SURFACES: u32 = 2;
    let (size, pitch, texels) = (SIDE as usize, 4 * SIDE as usize, picture());
    let description =
        ArrayDescription { size: [size, size, 0], format: FLOAT_FORMAT, channels: 1, flags: FOR_SURFACES };
    let array = result_of(|array: &mut Handle| driver::cuArray3DCreate_v2(array, &description))?;
    let side = |memory_type, host| CopySide { x_bytes: 0, y: 0, memory_type, host, device: 0, array, pitch };
    let (from, to) = (side(1, texels.as_ptr() as usize), side(3, 0));
    // SAFETY: the host's side has that many rows of that size.
    unsafe { driver::cuMemcpy2D_v2(&Copy2d { from, to, width_bytes: pitch, height: size }) }?;
    driver::cuCtxSynchronize()?;
    Ok(ResourceDescription::new(0, &[array as u64]))
}

/// Samples at `right` and `down` texels from each place's corner.
fn in_each_mode(filter: u32, [right, down]: [f32; 2], expected: impl Fn(Addressing, i32, i32) -> f32) -> Result<()> {
    let resource = picture_in_an_array()?;
    let body = format!(
        "cvt.rn.f32.s32 %r0, %r0; add.f32 %r0, %r0, {right:?}; div.rn.f32 %r0, %r0, {SIDE}.0;
         cvt.rn.f32.s32 %r1, %r1; add.f32 %r1, %r1, {down:?}; div.rn.f32 %r1, %r1, {SIDE}.0;
         tex.2d.v4.f32.f32 {{%result, %r2, %r3, %r4}}, [%in, {{%r0, %r1}}];"
    );
    all_of((0..).zip(ADDRESS_MODES).map(|(mode, (name, addressing))| {
        let description =
            TextureDescription { address_modes: [mode; 3], filter, flags: NORMALISED_COORDINATES, rest: [0; 21] };
        let texture = result_of(|texture| driver::cuTexObjectCreate(texture, &resource, &description, 0))?;
        expect_words(name, &run(&body, texture)?, places().map(|(x, y)| expected(addressing, x, y).to_bits()))
    }))
}

pub fn points() -> Result<()> {
    in_each_mode(0, [0.5, 0.5], texel_at)
}

pub fn filtered() -> Result<()> {
    in_each_mode(1, [0.75, 1.25], |addressing, x, y| {
        let row = |y| 0.75 * texel_at(addressing, x, y) + 0.25 * texel_at(addressing, x + 1, y);
        0.25 * row(y) + 0.75 * row(y + 1)
    })
}

pub fn linear_memory() -> Result<()> {
    let (texels, count) = (Buffer::on_device(&picture())?, (SIDE * SIDE) as u32);
    let resource =
        ResourceDescription::new(2, &[texels.address, 1 << 32 | u64::from(FLOAT_FORMAT), 4 * u64::from(count)]);
    let description = TextureDescription { address_modes: [1; 3], filter: 0, flags: 0, rest: [0; 21] };
    let texture = result_of(|texture| driver::cuTexObjectCreate(texture, &resource, &description, 0))?;
    let body = format!("rem.u32 %r0, %id, {count}; tex.1d.v4.f32.s32 {{%result, %r2, %r3, %r4}}, [%in, {{%r0}}];");
    expect_words("`tex.1d`", &run(&body, texture)?, (0..THREADS).map(|id| texel((id % count) as i32).to_bits()))
}

pub fn surfaces() -> Result<()> {
    let resource = picture_in_an_array()?;
    let surface = result_of(|surface| driver::cuSurfObjectCreate(surface, &resource))?;
    let load = |mode: &str| format!("shl.b32 %r0, %r0, 2; suld.b.2d.b32.{mode} {{%result}}, [%in, {{%r0, %r1}}];");
    let negate = load("zero") + "xor.b32 %r2, %result, 0x80000000; sust.b.2d.b32.zero [%in, {%r0, %r1}], {%r2};";
    let [_, (_, clamp), _, (_, border)] = ADDRESS_MODES;
    expect_words("`suld.zero`", &run(&negate, surface)?, places().map(|(x, y)| texel_at(border, x, y).to_bits()))?;
    let negated = places().map(|(x, y)| (-texel_at(clamp, x, y)).to_bits());
    expect_words("`suld.clamp` after `sust.zero`", &run(&load("clamp"), surface)?, negated)
}
