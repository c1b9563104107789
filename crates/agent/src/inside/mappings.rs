//! The list of mapped pages. It is searched from end to end, which costs little beside the system call.

use core::ops::Range;
use core::sync::atomic::AtomicU64;

use super::Word;
use crate::layout::{MAPPING_BUSY, MAX_MAPPINGS, Mapping, State};

const BUSY: usize = MAPPING_BUSY as usize;
/// The holder of an entry may be stopped, or be the code that this signal handler interrupted.
const MAX_SPINS: usize = 100_000;

type Entry = Mapping<AtomicU64>;

fn used(state: &State) -> impl Iterator<Item = &Entry> {
    state.run.mappings.iter().take(state.run.totals.mapping_count.get())
}

/// A moment, for [`remove`].
pub fn now(state: &State) -> usize {
    state.run.totals.sequence.get()
}

/// Returns the entry's index, or fails if the list is full.
pub fn insert(state: &State, range: Range<usize>, stack: u32) -> Option<usize> {
    let sequence = state.run.totals.sequence.add(1);
    remove(state, range.clone(), sequence);
    add(state, range, stack as usize, sequence)
}

/// As [`insert`], for pages whose address the program chose. If that is in or right after a mapping, as when it commits
/// part of a reservation, they are a piece of that: a pointer to its start holds them too.
pub fn insert_placed(state: &State, range: Range<usize>, stack: u32) -> Option<usize> {
    let is_before =
        |entry: &&Entry| entry.stack.get() != 0 && (entry.start.get()..=entry.end.get()).contains(&range.start);
    let Some(whole) = used(state).filter(is_before).max_by_key(|entry| entry.start.get()) else {
        return insert(state, range, stack);
    };
    let sequence = whole.sequence.get();
    remove(state, range.clone(), now(state));
    add(state, range, stack as usize, sequence)
}

fn add(state: &State, range: Range<usize>, stack: usize, sequence: usize) -> Option<usize> {
    loop {
        let count = state.run.totals.mapping_count.get();
        if let Some((index, entry)) =
            used(state).enumerate().find(|(_, entry)| entry.stack.get() == 0 && entry.stack.replace_if(0, BUSY))
        {
            entry.start.set(range.start);
            entry.end.set(range.end);
            entry.sequence.set(sequence);
            entry.stack.set(stack);
            return Some(index);
        }
        if count >= MAX_MAPPINGS {
            return None;
        }
        state.run.totals.mapping_count.replace_if(count, count + 1);
    }
}

/// As [`insert`], but a heap that one stack grows in many steps takes one entry.
pub fn grow_break(state: &State, range: Range<usize>, stack: u32) -> Option<()> {
    let last = &state.run.mappings[state.run.totals.last_break.get() % MAX_MAPPINGS];
    if last.stack.get() != stack as usize || !last.end.replace_if(range.start, range.end) {
        state.run.totals.last_break.set(insert(state, range, stack)?);
    }
    Some(())
}

/// Cuts `range` out of the mappings made before `moment`. Later ones have reused the addresses.
pub fn remove(state: &State, range: Range<usize>, moment: usize) {
    let is_cut =
        |entry: &Entry| entry.start.get() < range.end && range.start < entry.end.get() && entry.sequence.get() < moment;
    // Another thread that splits an entry can put its tail where this pass has been already.
    for entry in used(state).chain(core::iter::once(state).flat_map(used)).filter(|entry| is_cut(entry)) {
        let Some(stack) = hold(entry) else { continue };
        let (start, end) = (entry.start.get(), entry.end.get());
        match (is_cut(entry), start < range.start, range.end < end) {
            (false, ..) => {}
            (true, false, false) => {
                entry.end.set(0);
                entry.stack.set(0);
                continue;
            }
            (true, false, true) => entry.start.set(range.end),
            (true, true, has_tail) => {
                if has_tail && add(state, range.end..end, stack, entry.sequence.get()).is_none() {
                    state.run.totals.dropped.add(1);
                }
                entry.end.set(range.start);
            }
        }
        entry.stack.set(stack);
    }
}

/// Marks a live entry as busy, and returns its stack.
fn hold(entry: &Entry) -> Option<usize> {
    for _ in 0..MAX_SPINS {
        match entry.stack.get() {
            0 => break,
            stack if stack & BUSY == 0 && entry.stack.replace_if(stack, stack | BUSY) => return Some(stack),
            _ => core::hint::spin_loop(),
        }
    }
    None
}
