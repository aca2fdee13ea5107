//! Threads that wait for each other, and the ordering of memory that they rely on.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::conformance::kit::{Buffer, Kernel, Place, driver, expect_words, value};

fn sum_of_values(ids: impl Iterator<Item = u32>) -> u32 {
    ids.map(value).fold(0, u32::wrapping_add)
}

/// Each block leaves a value, and the one that finishes last adds them up. Its cache may hold older ones.
pub fn last_block() -> Result<()> {
    const BLOCKS: u32 = 1000;
    let body = "
        setp.ne.u32 %p0, %thread, 0; @%p0 ret;
        mad.wide.u32 %x0, %block, 4, %in; ld.global.u32 %r0, [%x0]; add.u32 %r0, %r0, %value; st.global.u32 [%x0], %r0;
        fence.acq_rel.gpu; atom.global.add.u32 %r0, [%out], 1; add.u32 %r0, %r0, 1; setp.ne.u32 %p0, %r0, %n; @%p0 ret;
        fence.acq_rel.gpu; mov.u32 %r0, 0; mov.u32 %result, 0;
    gather:
        mad.wide.u32 %x0, %r0, 4, %in; ld.global.u32 %r1, [%x0]; add.u32 %result, %result, %r1;
        add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, %n; @%p0 bra gather;
        st.global.u32 [%out+4], %result;";
    let (out, parts) = (Buffer::on_device(&[0; 2])?, Buffer::on_device(&[0; BLOCKS as usize])?);
    Kernel::new(body)?.over(BLOCKS, 64).launch(out.address, parts.address, BLOCKS)?;
    expect_words("the count and the sum", &out.read()?, [BLOCKS, sum_of_values((0..BLOCKS).map(|block| 64 * block))])
}

/// All lanes of several blocks compete for the lock at `%in`. Its holder updates two words with plain accesses.
fn under_a_lock(take: &str, release: &str) -> Result<()> {
    let body = format!(
        "{take}
         ld.global.v2.u32 {{%r4, %r5}}, [%out]; add.u32 %r4, %r4, 1; add.u32 %r5, %r5, %value;
         st.global.v2.u32 [%out], {{%r4, %r5}};
         {release}"
    );
    let (out, lock) = (Buffer::on_device(&[0; 2])?, Buffer::on_device(&[0; 2])?);
    Kernel::new(&body)?.over(8, 64).launch(out.address, lock.address, 0)?;
    expect_words("the count and the sum", &out.read()?, [512, sum_of_values(0..512)])
}

pub fn spin() -> Result<()> {
    under_a_lock(
        "spin: atom.acquire.gpu.global.cas.b32 %r0, [%in], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;",
        "st.release.gpu.global.u32 [%in], 0;",
    )
}

/// In the older style, with `volatile` and `membar`.
pub fn tickets() -> Result<()> {
    under_a_lock(
        "atom.global.add.u32 %r0, [%in], 1;
         wait: ld.volatile.global.u32 %r1, [%in+4]; setp.ne.u32 %p0, %r0, %r1; @%p0 bra wait;
         membar.gl;",
        "membar.gl; add.u32 %r0, %r0, 1; st.volatile.global.u32 [%in+4], %r0;",
    )
}

/// One block for each multiprocessor. In each of ten rounds, every thread takes the value of the next block's.
pub fn cooperative_grid() -> Result<()> {
    const MULTIPROCESSOR_COUNT: u32 = 16;
    let meet = "{
        bar.sync 0; add.u32 %r3, %r3, %r0; setp.ne.u32 %p0, %thread, 0; @%p0 bra met;
        red.release.gpu.global.add.u32 [%in], 1;
        wait: ld.acquire.gpu.global.u32 %r4, [%in]; setp.lt.u32 %p0, %r4, %r3; @%p0 bra wait;
        met: bar.sync 0; }";
    let body = format!(
        "mov.u32 %r0, %nctaid.x; add.u32 %r1, %id, 64; rem.u32 %r1, %r1, %n; mad.wide.u32 %x0, %r1, 4, %out;
         mov.u32 %result, %value; mov.u32 %r2, 0; mov.u32 %r3, 0;
     again:
         st.global.u32 [%mine], %result; {meet} ld.global.u32 %result, [%x0]; {meet}
         add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 10; @%p1 bra again;
         st.global.u32 [%mine], %result;"
    );
    let blocks = driver::result_of(|count| driver::cuDeviceGetAttribute(count, MULTIPROCESSOR_COUNT, 0))?;
    let (threads, arrivals) = (64 * blocks, Buffer::on_device(&[0])?);
    let out = Buffer::poisoned(threads)?;
    Kernel::new(&body)?.over(blocks, 64).launch_cooperatively(out.address, arrivals.address, threads)?;
    expect_words("the values passed on", &out.read()?, (0..threads).map(|id| value((id + 640) % threads)))
}

/// A running kernel answers the host's questions in pinned memory.
pub fn with_the_host() -> Result<()> {
    const ROUNDS: u32 = 20;
    let body = "
        mov.u32 %r0, 0;
    next:
        add.u32 %r0, %r0, 1;
    wait:
        ld.acquire.sys.global.u32 %r1, [%out]; setp.lt.u32 %p0, %r1, %r0; @%p0 bra wait;
        ld.global.u32 %r1, [%out+4]; not.b32 %r1, %r1; st.global.u32 [%out+12], %r1;
        st.release.sys.global.u32 [%out+8], %r0;
        setp.lt.u32 %p0, %r0, %n; @%p0 bra next;";
    let words = Buffer::new(Place::Pinned, &[0; 4])?;
    let [asked, question, answered, answer] = [0, 1, 2, 3].map(|index| &words.on_host[index]);
    Kernel::new(body)?.launch(words.address, 0, ROUNDS)?;
    let mut answers = Vec::new();
    for round in 1..=ROUNDS {
        question.store(value(round), Ordering::Relaxed);
        asked.store(round, Ordering::Release);
        loop {
            let is_running = driver::code_of(driver::cuStreamQuery(driver::DEFAULT_STREAM)) == driver::NOT_READY;
            if answered.load(Ordering::Acquire) == round {
                break;
            }
            ensure!(is_running, "the kernel ended before it answered question {round}");
            std::thread::sleep(Duration::from_micros(200));
        }
        answers.push(answer.load(Ordering::Relaxed));
    }
    driver::cuCtxSynchronize()?;
    expect_words("the answers", &answers, (1..=ROUNDS).map(|round| !value(round)))
}
