//! Instructions through which a warp's lanes exchange values.

use anyhow::Result;

use crate::conformance::kit::{PerThread, Thread};

/// The lane that `shfl` reads, by the manual's pseudo-code.
fn source_lane(mode: &str, lane: u32, b: u32, c: u32) -> u32 {
    let (lane, b, clamp, segment) = (lane as i32, b as i32 & 31, c as i32 & 31, c as i32 >> 8 & 31);
    let limit = lane & segment | clamp & !segment;
    let source = match mode {
        "up" => lane - b,
        "down" => lane + b,
        "bfly" => lane ^ b,
        _ => lane & segment | b & !segment,
    };
    let is_in_range = if mode == "up" { source >= limit } else { source <= limit };
    (if is_in_range { source } else { lane }) as u32
}

pub fn shuffles() -> Result<()> {
    let mut kernel = PerThread::over(3, 96);
    for mode in ["up", "down", "bfly", "idx"] {
        for width in [32, 16, 4] {
            let c = (32 - width) << 8 | if mode == "up" { 0 } else { 31 };
            // Constant distances get instructions of their own, which differ within and across rows of 16 lanes.
            for b in [1, 2, 3, 8, 16, 21] {
                kernel.expect(&format!("shfl.sync.{mode}.b32 %result, %value, {b}, {c}, -1;"), |thread| {
                    thread.value_of_lane(source_lane(mode, thread.lane, b, c))
                });
            }
            kernel.expect(
                &format!("and.b32 %r0, %value, 31; shfl.sync.{mode}.b32 %result, %value, %r0, {c}, -1;"),
                |thread| thread.value_of_lane(source_lane(mode, thread.lane, thread.value, c)),
            );
        }
    }
    kernel.expect("shfl.sync.down.b32 %r0|%p0, %value, 5, 31, -1; selp.u32 %result, 1, 0, %p0;", |thread| {
        (thread.lane < 27).into()
    });
    kernel.run("")
}

pub fn votes_and_reductions() -> Result<()> {
    let mut kernel = PerThread::over(5, 128);
    let vote = |mode: &str| {
        format!("setp.lt.u32 %p0, %value, 0xfa000000; vote.sync.{mode}.pred %p1, %p0, -1; selp.u32 %result, 1, 0, %p1;")
    };
    let votes = |thread: Thread| thread.ballot(|value| value < 0xfa00_0000);
    kernel
        .expect(&vote("all"), |thread| (votes(thread) == u32::MAX).into())
        .expect(&vote("uni"), |thread| matches!(votes(thread), 0 | u32::MAX).into())
        .expect(&vote("any").replace(".lt.", ".ge."), |thread| (votes(thread) != u32::MAX).into())
        .expect("setp.lt.s32 %p0, %value, 0; vote.sync.ballot.b32 %result, %p0, -1;", |thread| {
            thread.ballot(|value| value >> 31 == 1)
        })
        .expect("and.b32 %r0, %value, 7; match.any.sync.b32 %result, %r0, -1;", |thread| {
            thread.ballot(|value| value % 8 == thread.value % 8)
        })
        .expect("match.all.sync.b32 %result, %block, -1;", |_| u32::MAX)
        .expect("match.all.sync.b32 %result, %lane, -1;", |_| 0)
        .expect("mov.u32 %result, %lanemask_lt;", |thread| (1 << thread.lane) - 1)
        .expect("mov.u32 %result, %lanemask_ge;", |thread| u32::MAX << thread.lane);
    type Reduction = fn(u32, u32) -> u32;
    let reductions: [(&str, Reduction); 6] = [
        ("add.u32", u32::wrapping_add),
        ("min.u32", u32::min),
        ("max.s32", |a, b| a.cast_signed().max(b.cast_signed()).cast_unsigned()),
        ("and.b32", |a, b| a & b),
        ("or.b32", |a, b| a | b),
        ("xor.b32", |a, b| a ^ b),
    ];
    for (name, reduce) in reductions {
        kernel.expect(&format!("redux.sync.{name} %result, %value, -1;"), |thread| {
            (1..32).map(|lane| thread.value_of_lane(lane)).fold(thread.value_of_lane(0), reduce)
        });
    }
    kernel.run("")
}

pub fn divergence() -> Result<()> {
    let in_a_branch = "
        and.b32 %r0, %value, 1; setp.eq.u32 %p0, %r0, 1; vote.sync.ballot.b32 %r1, %p0, -1; mov.u32 %result, 0;
        @!%p0 bra done;
        redux.sync.add.u32 %result, %value, %r1;
    done:";
    let across_two_branches = "
        and.b32 %r0, %lane, 1; setp.eq.u32 %p0, %r0, 1; @%p0 bra odd;
        add.u32 %r1, %value, 1; shfl.sync.bfly.b32 %result, %r1, 1, 31, -1; bra done;
    odd:
        not.b32 %r1, %value; shfl.sync.bfly.b32 %result, %r1, 3, 31, -1;
    done:";
    let after_an_uneven_loop = "
        and.b32 %r0, %value, 15; mov.u32 %r1, 1;
    again:
        mad.lo.u32 %r1, %r1, 5, %r0; sub.s32 %r0, %r0, 1; setp.ge.s32 %p0, %r0, 0; @%p0 bra again;
        shfl.sync.bfly.b32 %result, %r1, 17, 31, -1;";
    let through_a_table = "
        and.b32 %r0, %value, 3;
    targets: .branchtargets zero, one, two, one;
        brx.idx %r0, targets;
    zero: mov.u32 %result, 10; bra done;
    one: mov.u32 %result, %lane; bra done;
    two: not.b32 %result, %value;
    done:";
    PerThread::over(3, 64)
        .expect(in_a_branch, |thread| {
            let odd = (0..32).map(|lane| thread.value_of_lane(lane)).filter(|value| value % 2 == 1);
            odd.fold(0, u32::wrapping_add) * (thread.value % 2)
        })
        .expect(across_two_branches, |thread| match thread.lane % 2 {
            0 => !thread.value_of_lane(thread.lane ^ 1),
            _ => thread.value_of_lane(thread.lane ^ 3).wrapping_add(1),
        })
        .expect(after_an_uneven_loop, |thread| {
            let rounds = (0..=thread.value_of_lane(thread.lane ^ 17) % 16).rev();
            rounds.fold(1, |sum: u32, round| sum.wrapping_mul(5).wrapping_add(round))
        })
        .expect(through_a_table, |thread| [10, thread.lane, !thread.value, thread.lane][thread.value as usize % 4])
        .run("")
}
