//! The order of work in streams and graphs.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::launches::{step, step_kernel, values};
use crate::conformance::kit::driver::{self, Handle, event_in, new_stream, result_of};
use crate::conformance::kit::{Buffer, Kernel, Place, expect_words, value};

const WORDS: u32 = 4096;
const HELD: Duration = Duration::from_millis(50);

/// Pinned words, which launches of `step_kernel` work on in place.
struct Chain {
    kernel: Kernel,
    words: Buffer,
}

impl Chain {
    /// It has made step 0, so that no later launch has to load the kernel.
    fn new() -> Result<Self> {
        let chain =
            Self { kernel: step_kernel()?.over(WORDS / 64, 64), words: Buffer::new(Place::Pinned, &values(WORDS))? };
        chain.step(driver::DEFAULT_STREAM, 0)?;
        driver::cuCtxSynchronize()?;
        Ok(chain)
    }

    fn step(&self, stream: Handle, n: u32) -> Result<()> {
        Ok(self.kernel.in_stream(stream).launch(self.words.address, self.words.address, n)?)
    }

    /// Waiting for this stream alone must be enough.
    fn expect(&self, stream: Handle, steps: &[u32]) -> Result<()> {
        driver::cuStreamSynchronize(stream)?;
        let expected = (0..WORDS).map(|id| steps.iter().copied().fold(step(value(id), 0), step));
        expect_words(&format!("steps {steps:?}"), &self.words.seen_by_host(), expected)
    }
}

/// Sets the flag after a while, until when the stream must not finish.
fn release(flag: &Buffer, stream: Handle) -> Result<()> {
    std::thread::sleep(HELD);
    let state = driver::code_of(driver::cuStreamQuery(stream));
    flag.on_host[0].store(1, Ordering::Release);
    ensure!(state == driver::NOT_READY, "a stream that had to wait was not busy, but returned {state}");
    Ok(())
}

pub fn events() -> Result<()> {
    let gate = Kernel::new("wait: ld.acquire.sys.global.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait;")?;
    let (chain, flag, first, second) = (Chain::new()?, Buffer::new(Place::Pinned, &[0])?, new_stream()?, new_stream()?);
    let (began, start) = (Instant::now(), event_in(first)?);
    driver::cuEventSynchronize(start)?;
    gate.in_stream(first).launch(flag.address, 0, 0)?;
    chain.step(first, 1)?;
    let end = event_in(first)?;
    driver::cuStreamWaitEvent(second, end, 0)?;
    chain.step(second, 2)?;
    release(&flag, second)?;
    chain.expect(second, &[1, 2])?;

    let seconds = result_of(|time| driver::cuEventElapsedTime(time, start, end))? / 1e3;
    let (least, most) = (HELD.as_secs_f32(), began.elapsed().as_secs_f32());
    ensure!((0.9 * least..1.1 * most).contains(&seconds), "events are {seconds} s apart, not {least} to {most} s");
    Ok(())
}

pub fn waits_for_values() -> Result<()> {
    const EQUAL: u32 = 1;
    let (chain, flags, stream) = (Chain::new()?, Buffer::new(Place::Pinned, &[0; 2])?, new_stream()?);
    driver::cuStreamWaitValue32_v2(stream, flags.address, 1, EQUAL)?;
    chain.step(stream, 1)?;
    driver::cuStreamWriteValue32_v2(stream, flags.address + 4, 77, 0)?;
    release(&flags, stream)?;
    chain.expect(stream, &[1])?;
    expect_words("the flags", &flags.seen_by_host(), [1, 77])
}

pub fn host_functions() -> Result<()> {
    extern "C" fn step_on_host(words: &Buffer) {
        std::thread::sleep(HELD);
        words.on_host.iter().for_each(|word| word.store(step(word.load(Ordering::Relaxed), 2), Ordering::Relaxed));
    }
    let (chain, stream): (&Chain, _) = (Box::leak(Box::new(Chain::new()?)), new_stream()?);
    chain.step(stream, 1)?;
    driver::cuLaunchHostFunc(stream, step_on_host, &chain.words)?;
    chain.step(stream, 3)?;
    chain.expect(stream, &[1, 2, 3])
}

/// Memory that is freed in a stream is handed out again while earlier kernels may still use it.
pub fn pools() -> Result<()> {
    let (chain, stream) = (Chain::new()?, new_stream()?);
    let (kernel, steps) = (chain.kernel.in_stream(stream), Vec::from_iter(1..=20));
    for pair in steps.chunks(2) {
        let scratch = result_of(|address| driver::cuMemAllocAsync(address, 4 * WORDS as usize, stream))?;
        kernel.launch(scratch, chain.words.address, pair[0])?;
        kernel.launch(chain.words.address, scratch, pair[1])?;
        driver::cuMemFreeAsync(scratch, stream)?;
    }
    chain.expect(stream, &steps)
}

fn instantiate(graph: Handle) -> Result<Handle> {
    Ok(result_of(|executable| driver::cuGraphInstantiateWithFlags(executable, graph, 0))?)
}

/// Kernels and copies across two streams, replayed twice.
pub fn captured_graph() -> Result<()> {
    let (chain, scratch, first, second) = (Chain::new()?, Buffer::poisoned(WORDS)?, new_stream()?, new_stream()?);
    driver::cuStreamBeginCapture_v2(first, 0)?;
    chain.step(first, 1)?;
    driver::cuStreamWaitEvent(second, event_in(first)?, 0)?;
    chain.words.copy_to(&scratch, second)?;
    chain.kernel.in_stream(second).launch(scratch.address, scratch.address, 2)?;
    driver::cuStreamWaitEvent(first, event_in(second)?, 0)?;
    scratch.copy_to(&chain.words, first)?;
    let executable = instantiate(result_of(|graph| driver::cuStreamEndCapture(first, graph))?)?;
    chain.expect(first, &[])?;
    driver::cuGraphLaunch(executable, first)?;
    driver::cuGraphLaunch(executable, first)?;
    chain.expect(first, &[1, 2, 1, 2])
}

/// A change of arguments must not reach a launch that was made before it.
pub fn updated_graph() -> Result<()> {
    let (chain, stream, graph) = (Chain::new()?, new_stream()?, result_of(|graph| driver::cuGraphCreate(graph, 0))?);
    let words = chain.words.address;
    let add = |n, after: &[Handle]| {
        chain.kernel.as_node(words, words, n, |kernel| {
            // SAFETY: the count is the slice's, and the parameters are valid during the call.
            result_of(|node| unsafe { driver::cuGraphAddKernelNode(node, graph, after.as_ptr(), after.len(), kernel) })
        })
    };
    let last = add(2, &[add(1, &[])?])?;
    let executable = instantiate(graph)?;
    driver::cuGraphLaunch(executable, stream)?;
    // SAFETY: the parameters are valid during the call.
    chain.kernel.as_node(words, words, 9, |kernel| unsafe {
        driver::cuGraphExecKernelNodeSetParams(executable, last, kernel)
    })?;
    driver::cuGraphLaunch(executable, stream)?;
    chain.expect(stream, &[1, 2, 1, 9])
}
