//! Hands out parts of chunks of memory: splits them to fit, and joins them again when they are free.
//!
//! A part may come back while earlier work still uses it. It then lies behind a [`Fence`], and only those get it whose
//! own work is known to come after that.

use std::collections::{BTreeMap, BTreeSet};

/// Of every part.
pub const ALIGNMENT: u64 = 512;
/// How many parts of a track are tried, from the smallest that is large enough.
const MOST_TRIED: usize = 8;

/// A place on a track: some sequence of work that runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence {
    pub track: usize,
    pub number: u64,
}

impl Fence {
    /// Everyone is past this one.
    pub const PASSED: Self = Self { track: usize::MAX, number: 0 };

    /// `horizon` is the fences that some work is sure to come after.
    pub fn is_within(self, horizon: &[Self]) -> bool {
        self == Self::PASSED || horizon.iter().any(|passed| passed.track == self.track && passed.number >= self.number)
    }
}

/// A free part.
#[derive(Clone, Copy)]
struct Gap {
    start: u64,
    bytes: u64,
    fence: Fence,
}

/// `T` owns a chunk.
pub struct Heap<T> {
    /// By address, with their sizes.
    chunks: BTreeMap<u64, (u64, T)>,
    gaps: BTreeMap<u64, Gap>,
    /// The track, size and start of each gap.
    by_size: BTreeSet<(usize, u64, u64)>,
    /// The fence and start of each gap whose fence is not passed.
    by_fence: BTreeSet<(Fence, u64)>,
    /// Where the last search across tracks found room.
    rover: u64,
}

impl<T> Default for Heap<T> {
    fn default() -> Self {
        Self {
            chunks: BTreeMap::new(),
            gaps: BTreeMap::new(),
            by_size: BTreeSet::new(),
            by_fence: BTreeSet::new(),
            rover: 0,
        }
    }
}

impl<T> Heap<T> {
    fn insert(&mut self, gap: Gap) {
        self.gaps.insert(gap.start, gap);
        self.by_size.insert((gap.fence.track, gap.bytes, gap.start));
        self.by_fence.extend((gap.fence != Fence::PASSED).then_some((gap.fence, gap.start)));
    }

    fn remove(&mut self, gap: Gap) {
        self.gaps.remove(&gap.start);
        self.by_size.remove(&(gap.fence.track, gap.bytes, gap.start));
        self.by_fence.remove(&(gap.fence, gap.start));
    }

    /// Chunks may lie side by side, but no part spans two.
    fn is_continued(&self, first: &Gap, second: &Gap) -> bool {
        first.start + first.bytes == second.start && !self.chunks.contains_key(&second.start)
    }

    /// Adds a chunk whose first `used_bytes` are taken.
    pub fn add_chunk(&mut self, start: u64, bytes: u64, owner: T, used_bytes: u64) {
        self.chunks.insert(start, (bytes, owner));
        if used_bytes < bytes {
            self.insert(Gap { start: start + used_bytes, bytes: bytes - used_bytes, fence: Fence::PASSED });
        }
    }

    pub fn owner_of(&self, address: u64) -> Option<&T> {
        let (start, (bytes, owner)) = self.chunks.range(..=address).next_back()?;
        (address - start < *bytes).then_some(owner)
    }

    /// Frees a part, and joins it with its neighbours on the same track.
    pub fn give_back(&mut self, start: u64, bytes: u64, fence: Fence) {
        let freed = Gap { start, bytes, fence };
        let before =
            self.gaps.range(..start).next_back().map(|found| *found.1).filter(|gap| self.is_continued(gap, &freed));
        let after = self.gaps.get(&(start + bytes)).copied().filter(|gap| self.is_continued(&freed, gap));
        let mut joined = freed;
        for gap in [before, after].into_iter().flatten().filter(|gap| gap.fence.track == fence.track) {
            self.remove(gap);
            joined = Gap {
                start: joined.start.min(gap.start),
                bytes: joined.bytes + gap.bytes,
                fence: joined.fence.max(gap.fence),
            };
        }
        self.insert(joined);
    }

    /// The first fence of each track that has parts behind it.
    pub fn first_fences(&self) -> impl Iterator<Item = Fence> {
        let first_from = |track| self.by_fence.range((Fence { track, number: 0 }, 0)..).next().map(|first| first.0);
        std::iter::successors(first_from(0), move |fence| first_from(fence.track + 1))
    }

    /// Opens the parts up to `fence` to everyone.
    pub fn pass(&mut self, fence: Fence) {
        while let Some(&(_, start)) = self.by_fence.range((Fence { number: 0, ..fence }, 0)..=(fence, u64::MAX)).next()
        {
            let gap = self.gaps[&start];
            self.remove(gap);
            self.give_back(gap.start, gap.bytes, Fence::PASSED);
        }
    }

    /// The smallest fitting gap, best from one of the horizon's own tracks. This takes logarithmic time.
    pub fn take(&mut self, bytes: u64, horizon: &[Fence]) -> Option<u64> {
        let best_on = |track| {
            let large_enough = self.by_size.range((track, bytes, 0)..=(track, u64::MAX, u64::MAX)).take(MOST_TRIED);
            large_enough.map(|key| self.gaps[&key.2]).find(|gap| gap.fence.is_within(horizon))
        };
        let gap = horizon.iter().chain([&Fence::PASSED]).find_map(|fence| best_on(fence.track))?;
        self.cut(gap.start, bytes);
        Some(gap.start)
    }

    /// Also finds room that spans gaps of several tracks. This may look at every gap, so it is the last try before
    /// growing. It goes on from where it last found room (next fit), so that a series of calls passes each gap once.
    pub fn take_across_tracks(&mut self, bytes: u64, horizon: &[Fence]) -> Option<u64> {
        let (start, _) = self.runs(self.rover, horizon).chain(self.runs(0, horizon)).find(|run| run.1 >= bytes)?;
        self.rover = start;
        self.cut(start, bytes);
        Some(start)
    }

    /// The start and size of each run of neighbouring gaps within the horizon, from an address on.
    fn runs(&self, from: u64, horizon: &[Fence]) -> impl Iterator<Item = (u64, u64)> {
        let mut gaps =
            self.gaps.range(from..).map(|found| found.1).filter(|gap| gap.fence.is_within(horizon)).peekable();
        std::iter::from_fn(move || {
            let mut run = *gaps.next()?;
            while let Some(next) = gaps.next_if(|next| self.is_continued(&run, next)) {
                run.bytes += next.bytes;
            }
            Some((run.start, run.bytes))
        })
    }

    /// Takes a range that starts with a gap and is free throughout.
    fn cut(&mut self, start: u64, bytes: u64) {
        let (mut next, end) = (start, start + bytes);
        while next < end {
            let gap = self.gaps[&next];
            self.remove(gap);
            next += gap.bytes;
            if next > end {
                self.insert(Gap { start: end, bytes: next - end, ..gap });
            }
        }
    }

    /// How much is free within the horizon.
    pub fn free_bytes(&self, horizon: &[Fence]) -> u64 {
        self.runs(0, horizon).map(|run| run.1).sum()
    }

    /// Removes a chunk that is wholly free within the horizon, if there is one.
    pub fn remove_free_chunk(&mut self, horizon: &[Fence]) -> Option<T> {
        let is_free = |start: u64, bytes: u64| {
            let next =
                |end: &u64| self.gaps.get(end).filter(|gap| gap.fence.is_within(horizon)).map(|gap| end + gap.bytes);
            std::iter::successors(Some(start), next).any(|end| end == start + bytes)
        };
        let (&start, &(bytes, _)) = self.chunks.iter().find(|(start, chunk)| is_free(**start, chunk.0))?;
        self.cut(start, bytes);
        self.chunks.remove(&start).map(|chunk| chunk.1)
    }
}
