//! Pointers into the middle of a block that are the usual way to hold it, or no way at all.

use tapline_core::Address;
use tapline_process::{Process, Region};

use crate::agent::Block;

/// Whether the block's contents explain why its owner points `offset` bytes into it. valgrind knows the same cases.
pub fn is_explained(process: &dyn Process, regions: &[Region], block: &Block, offset: u64) -> bool {
    let width = process.bitness().pointer_size();
    let word_at = |offset: u64| process.read_pointer(block.start + offset).ok();
    let Some(Address(first)) = word_at(0) else { return false };
    let rest = block.size - offset;

    let is_counted_array = offset == width && first != 0 && rest.is_multiple_of(first);
    let has_length = offset == 8 && first == rest;
    let is_shared_string = || offset == 3 * width && word_at(width) == Some(Address(rest - 1));
    let is_base_class = || {
        let is_vtable = |table| is_vtable(process, regions, table);
        offset.is_multiple_of(width) && is_vtable(Address(first)) && word_at(offset).is_some_and(is_vtable)
    };
    is_counted_array || has_length || is_shared_string() || is_base_class()
}

fn is_vtable(process: &dyn Process, regions: &[Region], table: Address) -> bool {
    let region_at = |address: Address| {
        let region = regions.get(regions.partition_point(|region| region.range.end <= address))?;
        region.range.contains(&address).then_some(region)
    };
    let first_method = || region_at(process.read_pointer(table).ok()?);
    region_at(table).is_some() && first_method().is_some_and(|region| region.executable)
}

/// Whether `address` is where glibc starts the next chunk: its header overlaps the last word of this block.
pub fn is_next_chunk(block: &Block, address: Address) -> bool {
    address != block.start && address.0.is_multiple_of(16) && block.end() - address <= 8
}
