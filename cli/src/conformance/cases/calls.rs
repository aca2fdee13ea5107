//! Functions, the stack, and the functions that the driver supplies.

use anyhow::Result;

use crate::conformance::kit::{Kernel, PerThread, driver};

pub fn functions() -> Result<()> {
    let declarations = "
        .func (.param .align 8 .b8 swapped[16]) swap(.param .align 8 .b8 pair[16]) {
            .reg .b64 %a, %b;
            ld.param.b64 %a, [pair]; ld.param.b64 %b, [pair+8];
            st.param.b64 [swapped], %b; st.param.b64 [swapped+8], %a; ret;
        }
        .func double_at(.param .u64 place) {
            .reg .b64 %place; .reg .b32 %word;
            ld.param.u64 %place, [place]; ld.u32 %word, [%place]; shl.b32 %word, %word, 1; st.u32 [%place], %word; ret;
        }
        .shared .u32 slots[128];";
    let by_value = "
        .param .align 8 .b8 pair[16]; .param .align 8 .b8 swapped[16];
        mov.b64 %x0, {%id, %value}; mov.b64 %x1, {%lane, %thread};
        st.param.b64 [pair], %x0; st.param.b64 [pair+8], %x1;
        call (swapped), swap, (pair);
        ld.param.b32 %r0, [swapped]; ld.param.b32 %r1, [swapped+12]; sub.u32 %result, %r1, %r0;";
    // Neighbouring lanes pass pointers to local, shared and global memory in one call.
    let by_pointer = "
        .local .u32 own; .param .u64 place;
        cvta.local.u64 %x0, own; cvta.shared.u64 %x1, slots; mad.wide.u32 %x1, %thread, 4, %x1;
        add.u64 %x2, %mine, 2048; rem.u32 %r0, %lane, 3;
        setp.eq.u32 %p0, %r0, 1; selp.b64 %x0, %x1, %x0, %p0; setp.eq.u32 %p0, %r0, 2; selp.b64 %x0, %x2, %x0, %p0;
        st.u32 [%x0], %value; st.param.u64 [place], %x0; call double_at, (place); ld.u32 %result, [%x0];";
    let local_array = "
        .local .u32 table[256];
        mov.u64 %x0, table; mov.u32 %r0, 0;
    fill:
        mad.wide.u32 %x1, %r0, 4, %x0; mad.lo.u32 %r1, %r0, %value, %id; st.local.u32 [%x1], %r1;
        add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 256; @%p0 bra fill;
        shr.u32 %r0, %value, 24; mad.wide.u32 %x1, %r0, 4, %x0; ld.local.u32 %result, [%x1];";
    PerThread::over(4, 128)
        .expect(by_value, |thread| thread.value.wrapping_sub(thread.lane))
        .expect(by_pointer, |thread| thread.value << 1)
        .expect(local_array, |thread| (thread.value >> 24).wrapping_mul(thread.value).wrapping_add(thread.id))
        .run(declarations)
}

pub fn recursion_and_pointers() -> Result<()> {
    let declarations = "
        .func (.param .u32 y) fibonacci(.param .u32 x) {
            .reg .b32 %x, %a, %b; .reg .pred %small; .param .u32 argument; .param .u32 answer;
            ld.param.u32 %x, [x]; mov.u32 %a, %x; setp.lt.u32 %small, %x, 2; @%small bra done;
            sub.u32 %a, %x, 1; st.param.u32 [argument], %a; call (answer), fibonacci, (argument); ld.param.u32 %a, [answer];
            sub.u32 %b, %x, 2; st.param.u32 [argument], %b; call (answer), fibonacci, (argument); ld.param.u32 %b, [answer];
            add.u32 %a, %a, %b;
        done:
            st.param.u32 [y], %a; ret;
        }
        .func (.param .u32 y) square(.param .u32 x) {
            .reg .b32 %x;
            ld.param.u32 %x, [x]; mul.lo.u32 %x, %x, %x; st.param.u32 [y], %x; ret;
        }
        .global .u64 functions[2] = {fibonacci, square};";
    let call = |how: &str| {
        format!(
            ".param .u32 argument; .param .u32 answer;
             rem.u32 %r0, %value, 12; st.param.u32 [argument], %r0; {how} ld.param.u32 %result, [answer];"
        )
    };
    let through_the_table = "
        prototype: .callprototype (.param .u32 _) _ (.param .u32 _);
        and.b32 %r1, %lane, 1; mov.u64 %x0, functions; mad.wide.u32 %x0, %r1, 8, %x0; ld.global.u64 %x0, [%x0];
        call (answer), %x0, (argument), prototype;";
    let fibonacci = |x: u32| [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89][x as usize % 12];
    PerThread::over(4, 96)
        .expect(&call("call (answer), fibonacci, (argument);"), |thread| fibonacci(thread.value))
        .expect(&call(through_the_table), |thread| match thread.lane % 2 {
            0 => fibonacci(thread.value),
            _ => (thread.value % 12).pow(2),
        })
        .run(declarations)
}

/// More values are alive at once than a thread of a full block has registers.
pub fn spills() -> Result<()> {
    const ALIVE: usize = 240;
    let for_each = |line: fn(usize) -> String| (0..ALIVE).map(line).collect::<String>();
    let ptx = format!(
        ".reg .b32 %v<{ALIVE}>; and.b32 %r0, %block, 1; mov.u32 %result, 0; {}
         again: {} sub.s32 %r0, %r0, 1; setp.ge.s32 %p0, %r0, -1; @%p0 bra again; {}",
        for_each(|index| format!("add.u32 %v{index}, %value, {index};\n")),
        for_each(|index| format!("mad.lo.u32 %v{index}, %v{index}, %v{}, 1;\n", (index + 7) % ALIVE)),
        for_each(|index| format!("add.u32 %result, %result, %v{index};\n")),
    );
    PerThread::over(2, 1024)
        .expect(&ptx, |thread| {
            let mut alive: [u32; ALIVE] = std::array::from_fn(|index| thread.value.wrapping_add(index as u32));
            for index in (0..2 + thread.id / 1024).flat_map(|_| 0..ALIVE) {
                alive[index] = alive[index].wrapping_mul(alive[(index + 7) % ALIVE]).wrapping_add(1);
            }
            alive.into_iter().fold(0, u32::wrapping_add)
        })
        .run("")
}

/// Every thread marks both ends of a block of its own, which no other may overlap.
pub fn heap() -> Result<()> {
    let declarations = "
        .extern .func (.param .u64 block) malloc(.param .u64 bytes);
        .extern .func free(.param .u64 block);";
    let ptx = "
        .param .u64 argument; .param .u64 answer;
        mad.wide.u32 %x0, %lane, 12, 8; st.param.u64 [argument], %x0;
        call (answer), malloc, (argument); ld.param.u64 %x1, [answer]; add.u64 %x2, %x1, %x0;
        st.u32 [%x1], %value; st.u32 [%x2+-4], %id; bar.sync 0;
        ld.volatile.u32 %r0, [%x1]; ld.volatile.u32 %r1, [%x2+-4]; xor.b32 %result, %r0, %r1;
        st.param.u64 [argument], %x1; call free, (argument);";
    PerThread::over(4, 64).expect(ptx, |thread| thread.value ^ thread.id).run(declarations)
}

/// A `.global` array that holds a C string.
pub fn string(name: &str, text: &str) -> String {
    let bytes: Vec<_> = text.bytes().chain([0]).map(|byte| byte.to_string()).collect();
    format!(".global .b8 {name}[{}] = {{{}}};\n", bytes.len(), bytes.join(", "))
}

pub const PRINTED: &[&str] = &["thread   0 says hello, 0.00 0x0\n", "thread  77 says hello, 19.25 0x4d0000004d\n"];

pub fn printf() -> Result<()> {
    let declarations = string("format", "thread %3d says %s, %.2f 0x%llx\n")
        + &string("greeting", "hello")
        + ".extern .func (.param .u32 count) vprintf(.param .u64 format, .param .u64 arguments);";
    let body = "
        .local .align 8 .b8 list[32]; .param .u64 first; .param .u64 second; .param .u32 count;
        rem.u32 %r0, %id, 77; setp.ne.u32 %p0, %r0, 0; @%p0 ret;
        cvta.global.u64 %x0, greeting; cvt.rn.f64.u32 %x1, %id; mul.f64 %x1, %x1, 0.25; mov.b64 %x2, {%id, %id};
        st.local.u32 [list], %id; st.local.u64 [list+8], %x0; st.local.f64 [list+16], %x1; st.local.u64 [list+24], %x2;
        cvta.global.u64 %x0, format; cvta.local.u64 %x1, list; st.param.u64 [first], %x0; st.param.u64 [second], %x1;
        call (count), vprintf, (first, second);";
    Kernel::beside(&declarations, body)?.over(2, 64).launch(0, 0, 0)?;
    Ok(driver::cuCtxSynchronize()?)
}
