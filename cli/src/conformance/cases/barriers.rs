//! Threads of a block pass values through shared memory.

use anyhow::Result;

use super::launches::values;
use crate::conformance::kit::{Buffer, Kernel, PerThread, expect_words, value};

const SLOTS: &str = ".shared .align 16 .u32 slots[1024];";

pub fn whole_block() -> Result<()> {
    // In each of 50 rounds, every value moves 33 threads on and grows by one.
    let rotation = "
        mov.u32 %r0, slots; mad.lo.u32 %r1, %thread, 4, %r0;
        add.u32 %r2, %thread, 33; and.b32 %r2, %r2, 1023; mad.lo.u32 %r2, %r2, 4, %r0;
        mov.u32 %result, %value; mov.u32 %r3, 0;
    again:
        st.shared.u32 [%r1], %result; bar.sync 0;
        ld.shared.u32 %result, [%r2]; add.u32 %result, %result, 1; bar.sync 0;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 50; @%p0 bra again;";
    let vote = |operation: &str, test: &str| {
        format!("setp.{test}.u32 %p0, %id, 1500; bar.red.{operation}.pred %p1, 0, %p0; selp.u32 %result, 1, 0, %p1;")
    };
    PerThread::over(4, 1024)
        .expect(rotation, |thread| thread.value_of_thread((thread.thread + 50 * 33) % 1024).wrapping_add(50))
        .expect("setp.lt.s32 %p0, %value, 0; bar.red.popc.u32 %result, 0, %p0;", |thread| {
            (0..1024).map(|other| thread.value_of_thread(other) >> 31).sum()
        })
        .expect(&vote("and", "ne"), |thread| (thread.id / 1024 != 1).into())
        .expect(&vote("or", "eq"), |thread| (thread.id / 1024 == 1).into())
        .run(SLOTS)
}

/// Two warps produce 20 values each for two others, through one slot a thread.
pub fn counted() -> Result<()> {
    let pipeline = "
        and.b32 %r0, %thread, 63; mov.u32 %r1, slots; mad.lo.u32 %r1, %r0, 4, %r1;
        mov.u32 %result, 0; mov.u32 %r2, 0; setp.ge.u32 %p0, %thread, 64; @%p0 bra consume;
    produce:
        add.u32 %r3, %value, %r2; st.shared.u32 [%r1], %r3;
        bar.arrive 1, 128; bar.sync 2, 128;
        add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 20; @%p1 bra produce;
        bra done;
    consume:
        bar.sync 1, 128;
        ld.shared.u32 %r3, [%r1]; mad.lo.u32 %result, %result, 3, %r3;
        bar.arrive 2, 128;
        add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 20; @%p1 bra consume;
    done:";
    PerThread::over(6, 128)
        .expect(pipeline, |thread| {
            let Some(producer) = thread.thread.checked_sub(64) else { return 0 };
            (0..20).map(|round| thread.value_of_thread(producer).wrapping_add(round)).fold(0, super::launches::step)
        })
        .run(SLOTS)
}

/// `cp.async` brings the words in, and an `mbarrier` tells when all have come.
pub fn asynchronous() -> Result<()> {
    let body = "
        .shared .align 8 .b64 arrivals;
        setp.eq.u32 %p0, %thread, 0; @%p0 mbarrier.init.shared.b64 [arrivals], 256; bar.sync 0;
        mov.u32 %r0, slots; mad.lo.u32 %r1, %thread, 16, %r0; mad.wide.u32 %x0, %id, 16, %in;
        cp.async.cg.shared.global [%r1], [%x0], 16; cp.async.wait_all;
        mbarrier.arrive.shared.b64 %x1, [arrivals];
    wait:
        mbarrier.test_wait.shared.b64 %p1, [arrivals], %x1; @!%p1 bra wait;
        xor.b32 %r1, %thread, 255; mad.lo.u32 %r1, %r1, 16, %r0; ld.shared.u32 %result, [%r1+8];
        st.global.u32 [%mine], %result;";
    let (input, out) = (Buffer::on_device(&values(4096))?, Buffer::poisoned(1024)?);
    Kernel::beside(SLOTS, body)?.over(4, 256).launch(out.address, input.address, 0)?;
    expect_words("copied words", &out.read()?, (0..1024).map(|id| value(4 * (id ^ 255) + 2)))
}
