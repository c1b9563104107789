//! Finding the mappings that overlap a range, without looking at the others.
//!
//! The address space is divided into cells at several levels, each with cells four times as large as the last. A mapping
//! is filed at the lowest level whose cells are as large as it is, under the cell that it starts in. So a cell has only
//! a few, and those that overlap a range are under the range's own cells or the one before.

use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use super::{Word, bucket};
use crate::layout::{MAPPING_BUCKETS, MAPPING_SLOTS, MAX_MAPPINGS, State};

/// Levels are named by the logarithm of their cells' size.
const LOWEST_LEVEL: u32 = 14;

fn level_of(range: &Range<usize>) -> u32 {
    (usize::BITS - range.len().saturating_sub(1).leading_zeros()).clamp(LOWEST_LEVEL, 62).next_multiple_of(2)
}

fn cell_of(address: usize, level: u32) -> u64 {
    address as u64 >> level
}

fn bucket_of(cell: u64, level: u32) -> usize {
    bucket(cell ^ u64::from(level) << 56, MAPPING_BUCKETS)
}

/// The first `count` slots that a bucket's mappings may be in.
fn slots(state: &State, bucket: usize, count: usize) -> impl Iterator<Item = &AtomicU32> {
    let first = bucket * (MAPPING_SLOTS / MAPPING_BUCKETS);
    (first..first + count.min(MAPPING_SLOTS)).map(|slot| &state.run.mapping_index.slots[slot % MAPPING_SLOTS])
}

fn used_slots(state: &State, bucket: usize) -> impl Iterator<Item = &AtomicU32> {
    slots(state, bucket, state.run.mapping_index.reach[bucket % MAPPING_BUCKETS].load(Acquire) as usize)
}

fn replace(slot: &AtomicU32, old: usize, new: usize) -> bool {
    slot.load(Acquire) == old as u32 && slot.compare_exchange(old as u32, new as u32, AcqRel, Acquire).is_ok()
}

/// There is always room, since there are twice as many slots as entries.
pub fn link(state: &State, range: &Range<usize>, number: usize) {
    let (index, level) = (&state.run.mapping_index, level_of(range));
    let bucket = bucket_of(cell_of(range.start, level), level);
    index.levels.fetch_or(1 << (level / 2), AcqRel);
    if let Some(distance) = slots(state, bucket, MAPPING_SLOTS).position(|slot| replace(slot, 0, number + 1)) {
        index.reach[bucket % MAPPING_BUCKETS].fetch_max(distance as u32 + 1, AcqRel);
    }
}

/// `range` is as it was linked.
pub fn unlink(state: &State, range: &Range<usize>, number: usize) {
    let level = level_of(range);
    used_slots(state, bucket_of(cell_of(range.start, level), level)).any(|slot| replace(slot, number + 1, 0));
}

/// Visits every entry that overlaps `range`. It may visit others too, and some twice.
pub fn search(state: &State, range: Range<usize>, visit: &mut dyn FnMut(usize)) {
    let in_use = state.run.mapping_index.levels.load(Acquire);
    let count = state.run.totals.mapping_count.get().min(MAX_MAPPINGS);
    for level in (LOWEST_LEVEL..64).step_by(2).filter(|level| in_use >> (level / 2) & 1 != 0) {
        let cells = cell_of(range.start, level).saturating_sub(1)..cell_of(range.end, level) + 1;
        // A vast range has more cells than the process has mappings.
        if cells.end.saturating_sub(cells.start) > count as u64 {
            return (0..count).for_each(visit);
        }
        for slot in cells.flat_map(|cell| used_slots(state, bucket_of(cell, level))) {
            (slot.load(Acquire) as usize).checked_sub(1).into_iter().for_each(&mut *visit);
        }
    }
}
