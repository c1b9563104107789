//! The list of mapped pages.

use core::ops::Range;
use core::sync::atomic::AtomicU64;

use super::{Word, mapping_index as index};
use crate::layout::{MAPPING_BUSY, MAX_MAPPINGS, Mapping, State};

const BUSY: usize = MAPPING_BUSY as usize;
/// The holder of an entry may be stopped, or be the code that this signal handler interrupted.
const MAX_SPINS: usize = 100_000;
/// How many entries are tried for a free one before the list grows instead.
const MAX_TRIES: usize = 16;
/// How often a search is repeated while other threads keep moving entries.
const MAX_PASSES: usize = 8;

type Entry = Mapping<AtomicU64>;

fn entry(state: &State, number: usize) -> &Entry {
    &state.run.mappings[number % MAX_MAPPINGS]
}

fn range_of(entry: &Entry) -> Range<usize> {
    entry.start.get()..entry.end.get()
}

/// A moment, for [`remove`].
pub fn now(state: &State) -> usize {
    state.run.totals.sequence.get()
}

/// Returns the entry's number, or fails if the list is full.
pub fn insert(state: &State, range: Range<usize>, stack: u32) -> Option<usize> {
    let sequence = state.run.totals.sequence.add(1);
    remove(state, range.clone(), sequence);
    add(state, range, stack as usize, sequence)
}

/// As [`insert`], for pages whose address the program chose. If that is in or right after a mapping, as when it commits
/// part of a reservation, they are a piece of that: a pointer to its start holds them too.
pub fn insert_placed(state: &State, range: Range<usize>, stack: u32) -> Option<usize> {
    let mut whole: Option<&Entry> = None;
    index::search(state, range.start.saturating_sub(1)..range.start.saturating_add(1), &mut |number| {
        let found = entry(state, number);
        let is_before = found.stack.get() != 0 && (found.start.get()..=found.end.get()).contains(&range.start);
        if is_before && whole.is_none_or(|other| other.start.get() < found.start.get()) {
            whole = Some(found);
        }
    });
    let Some(whole) = whole else { return insert(state, range, stack) };
    let sequence = whole.sequence.get();
    remove(state, range.clone(), now(state));
    add(state, range, stack as usize, sequence)
}

fn add(state: &State, range: Range<usize>, stack: usize, sequence: usize) -> Option<usize> {
    let number = claim_free_entry(state)?;
    let entry = entry(state, number);
    entry.start.set(range.start);
    entry.end.set(range.end);
    entry.sequence.set(sequence);
    index::link(state, &range, number);
    entry.stack.set(stack);
    Some(number)
}

/// The search goes round the list, each time from where the last one ended.
fn claim_free_entry(state: &State) -> Option<usize> {
    let totals = &state.run.totals;
    let claim =
        |&number: &usize| entry(state, number).stack.get() == 0 && entry(state, number).stack.replace_if(0, BUSY);
    loop {
        let count = totals.mapping_count.get();
        let (first, tries) =
            (totals.next_mapping.get(), if count < MAX_MAPPINGS { count.min(MAX_TRIES) } else { count });
        let found = (first..first + tries).filter_map(|number| number.checked_rem(count)).find(claim);
        totals.next_mapping.set(found.or((first + tries).checked_rem(count)).unwrap_or(0));
        if found.is_some() || count >= MAX_MAPPINGS {
            return found;
        }
        if totals.mapping_count.replace_if(count, count + 1) && claim(&count) {
            return Some(count);
        }
    }
}

/// As [`insert`], but a heap that one stack grows in many steps takes one entry.
pub fn grow_break(state: &State, range: Range<usize>, stack: u32) -> Option<()> {
    let number = state.run.totals.last_break.get();
    let last = entry(state, number);
    if last.stack.replace_if(stack as usize, stack as usize | BUSY) {
        let is_continued = last.end.get() == range.start;
        if is_continued {
            resize(state, number, last.start.get()..range.end);
        }
        last.stack.set(stack as usize);
        if is_continued {
            return Some(());
        }
    }
    state.run.totals.last_break.set(insert(state, range, stack)?);
    Some(())
}

/// Cuts `range` out of the mappings made before `moment`. Later ones have reused the addresses.
pub fn remove(state: &State, range: Range<usize>, moment: usize) {
    // Another thread that cuts an entry can put the pieces where this search has been already.
    for _ in 0..MAX_PASSES {
        let resizes = state.run.totals.resizes.get();
        index::search(state, range.clone(), &mut |number| cut(state, number, &range, moment));
        if state.run.totals.resizes.get() == resizes {
            break;
        }
    }
}

fn cut(state: &State, number: usize, range: &Range<usize>, moment: usize) {
    let entry = entry(state, number);
    let is_cut = || entry.start.get() < range.end && range.start < entry.end.get() && entry.sequence.get() < moment;
    let Some(stack) = is_cut().then(|| hold(entry)).flatten() else { return };
    let Range { start, end } = range_of(entry);
    match (is_cut(), start < range.start, range.end < end) {
        (false, ..) => {}
        (true, false, false) => {
            index::unlink(state, &(start..end), number);
            entry.end.set(0);
            return entry.stack.set(0);
        }
        (true, false, true) => resize(state, number, range.end..end),
        (true, true, has_tail) => {
            if has_tail && add(state, range.end..end, stack, entry.sequence.get()).is_none() {
                state.run.totals.dropped.add(1);
            }
            resize(state, number, start..range.start);
        }
    }
    entry.stack.set(stack);
}

/// This thread holds the entry. It stays in the index throughout.
fn resize(state: &State, number: usize, range: Range<usize>) {
    let (entry, old) = (entry(state, number), range_of(entry(state, number)));
    index::link(state, &range, number);
    state.run.totals.resizes.add(1);
    entry.start.set(range.start);
    entry.end.set(range.end);
    index::unlink(state, &old, number);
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
