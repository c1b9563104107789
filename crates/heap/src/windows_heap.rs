//! The segments of Windows' heaps. The system remembers each as one reservation.

use std::iter;

use rustc_hash::FxHashSet;
use tapline_core::{Address, RangeSet};
use tapline_process::{Region, RegionKind};

use crate::words::Words;
use crate::{Heap, Layer};

/// A segment's entry in its heap's list of segments is among its first words.
const HEADER_WORDS: u64 = 8;
const MAX_STEPS: usize = 64;

/// The segments that hold a block, and the empty ones that are in one list with them.
pub fn segments(words: &Words, heap: &Heap) -> RangeSet {
    let regions = || {
        let anonymous = words.snapshot.regions.iter().filter(|region| region.kind == RegionKind::Anonymous);
        anonymous.filter_map(|region| Some((region.reservation?, region)))
    };
    let whole = |chosen: &FxHashSet<Address>| -> RangeSet {
        regions().filter(|(start, _)| chosen.contains(start)).map(|(_, region)| region.range.clone()).collect()
    };
    let holds_block = |region: &Region| heap.has_block_in(region.range.clone(), Layer::Heap);
    let mut segments: FxHashSet<_> =
        regions().filter(|(_, region)| holds_block(region)).map(|(start, _)| start).collect();

    // A list whose head is in a block is the program's own.
    let in_use = whole(&segments);
    let is_bookkeeping = |entry: Address| in_use.contains(entry) && !heap.is_in_block(entry);
    let width = words.snapshot.bitness.pointer_size();
    let is_listed =
        |start: Address| (0..HEADER_WORDS).any(|word| list_from(words, start + word * width).any(is_bookkeeping));
    let starts = regions().filter(|(start, region)| region.range.start == *start && region.writable);
    segments.extend(starts.map(|(start, _)| start).filter(|start| !in_use.contains(*start) && is_listed(*start)));
    whole(&segments)
}

/// The entries after `entry`, as far as they are linked both ways.
fn list_from(words: &Words, entry: Address) -> impl Iterator<Item = Address> {
    let next = move |entry: &Address| {
        let next = words.at(*entry)?;
        (words.at(next + words.snapshot.bitness.pointer_size())? == *entry).then_some(next)
    };
    iter::successors(Some(entry), next).skip(1).take_while(move |next| *next != entry).take(MAX_STEPS)
}
