//! glibc's allocator keeps pointers to the headers of free chunks. A header overlaps the last word of the block before
//! it, so those pointers would seem to hold that block.

use tapline_core::{Address, RangeSet};

use crate::Block;

/// Each further arena starts a heap of this alignment, with its bins.
const HEAP_ALIGNMENT: u64 = 64 << 20;
const ARENA_SIZE: u64 = 2256;

/// Where such pointers are kept, given the regions that hold blocks.
pub fn bins(main_arenas: &RangeSet, heaps: &RangeSet) -> RangeSet {
    let starts = heaps
        .iter()
        .flat_map(|heap| (heap.start.align_up(HEAP_ALIGNMENT).0..heap.end.0).step_by(HEAP_ALIGNMENT as usize));
    main_arenas.with(starts.map(|start| Address(start)..Address(start + ARENA_SIZE)))
}

/// Whether `address`, which lies in `block`, is where the next chunk would start.
pub fn is_next_chunk(block: &Block, address: Address) -> bool {
    address != block.start && address.0.is_multiple_of(16) && block.end() - address <= 8
}
