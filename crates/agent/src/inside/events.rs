//! What each kind of call does to the tables.
//!
//! A block leaves the table before the real call and enters it after, so it is there only while no other thread can
//! be given its address.

use core::ops::Range;

use super::cache::Tag;
use super::call::Call;
use super::stacks::Stack;
use super::{WORD, Word, blocks, bucket, mappings, stacks};
use crate::layout::{BLOCKS_SEEN, COUNTERS, EXIT_NOTES, Layer, MAPPINGS_SEEN, PAGE, Slot, call, ending, operation};

pub extern "C" fn before(call: &mut Call) {
    match call.hook.behaviour.operation {
        operation::FREE => _ = release(call),
        operation::REALLOCATE | operation::REALLOCATE_OR_FREE => call.notes.taken = release(call),
        // Destroying a null heap does nothing, and here it would mean every block without one.
        operation::DESTROY if call.hook.behaviour.owner != call::NONE && call.owner() == 0 => {}
        operation::DESTROY => blocks::remove_owned(call.state(), call.layer(), call.owner()),
        operation::EXIT => note_exit(call),
        _ => call.notes.moment = mappings::now(call.state()),
    }
}

pub extern "C" fn after(call: &Call) {
    let (address, size) = match call.hook.behaviour.operation {
        operation::ALLOCATE | operation::REALLOCATE_OR_FREE => (call.result, call.total_size()),
        operation::REALLOCATE if call.result != 0 => (call.result, call.total_size()),
        _ => match after_rare(call) {
            Some(block) => block,
            None => return,
        },
    };
    if address != 0 && record_block(call, address as u64, size as u64).is_none() {
        call.state().run.totals.dropped.add(1);
    }
}

/// Returns a block to record, if the call made one.
#[inline(never)]
fn after_rare(call: &Call) -> Option<(usize, usize)> {
    let succeeded = call.result as u32 == 0;
    match call.hook.behaviour.operation {
        // With a size of zero, a null result means that the block was freed.
        operation::REALLOCATE if call.total_size() != 0 => {
            // SAFETY: `before` wrote this field for this operation.
            let (place, slot) = unsafe { call.notes.taken }?;
            place.set(slot);
            None
        }
        operation::ALLOCATE_THROUGH if succeeded => Some((written_through(call.pointer()), call.total_size())),
        operation::ALLOCATE_STRING if call.result != 0 => {
            // SAFETY: the function returned a terminated string.
            let length = (call.result..).position(|address| unsafe { (address as *const u8).read_volatile() } == 0)?;
            Some((call.result, length + 1))
        }
        operation::RESIZE if call.result >= call.size() => {
            blocks::remove(call.state(), call.layer(), call.pointer() as u64);
            Some((call.pointer(), call.size()))
        }
        _ if call.changes_mappings() && call.concerns_this_process() => {
            if after_mapping(call, succeeded).is_none() {
                call.state().run.totals.dropped.add(1);
            }
            None
        }
        _ => None,
    }
}

/// Fails if the mapping could not be recorded.
fn after_mapping(call: &Call, succeeded: bool) -> Option<()> {
    let state = call.state();
    let is_address = call.result != 0 && call.result != usize::MAX;
    let made = call.result..call.result.wrapping_add(call.size());
    match call.hook.behaviour.operation {
        operation::MAP if is_address && call.result == call.pointer() => {
            mappings::insert_placed(state, made, mapping_stack(call)?)?;
        }
        operation::MAP if is_address => _ = mappings::insert(state, made, mapping_stack(call)?)?,
        operation::REMAP if is_address => {
            unmap(call, pages(call.pointer(), call.count()));
            mappings::insert(state, made, mapping_stack(call)?)?;
        }
        operation::UNMAP if succeeded => unmap(call, pages(call.pointer(), call.size())),
        operation::UNMAP_THROUGH if succeeded => {
            unmap(call, pages(written_through(call.pointer()), written_through(call.size())));
        }
        operation::BREAK if is_address && made.start < made.end => {
            mappings::grow_break(state, made, mapping_stack(call)?)?;
        }
        operation::BREAK if is_address && made.end < made.start => unmap(call, made.end..made.start),
        _ => {}
    }
    Some(())
}

fn pages(start: usize, size: usize) -> Range<usize> {
    start..start.saturating_add(size).saturating_add(PAGE as usize - 1) & !(PAGE as usize - 1)
}

fn unmap(call: &Call, range: Range<usize>) {
    // SAFETY: `before` wrote this field for every operation that unmaps.
    mappings::remove(call.state(), range, unsafe { call.notes.moment });
}

fn written_through(pointer: usize) -> usize {
    // SAFETY: the real function has just stored a word there.
    unsafe { (pointer as *const usize).read_unaligned() }
}

// Out of line, its result would go through memory in pieces and stall the load that follows.
#[inline(always)]
fn release(call: &Call) -> Option<(blocks::Place, Slot)> {
    let (state, address) = (call.state(), call.pointer() as u64);
    if address == 0 {
        return None;
    }
    let taken = blocks::remove(state, call.layer(), address)?;
    if call.layer() == Layer::Heap {
        blocks::remove_pooled(state, address..address + u64::from(taken.1.size()));
    }
    Some(taken)
}

#[inline(always)]
fn identify(call: &Call, size: u64) -> Option<Stack> {
    let tag = Tag { owner: call.owner(), hook_and_size: size & !0xffff_ffff | call.hook.index };
    stacks::identify(call, tag)
}

#[inline]
fn record_block(call: &Call, address: u64, size: u64) -> Option<()> {
    let (state, stack) = (call.state(), identify(call, size)?);
    match (stack.ending, call.layer()) {
        (ending::NESTED, _) | (ending::POOLED, Layer::Pool) => return Some(()),
        // A pool's own memory is not reported, but the scan must know of it.
        (ending::POOLED, Layer::Heap) => {}
        _ => count(call, BLOCKS_SEEN),
    }
    blocks::insert(state, call.layer(), address, size, stack.id, call.owner())
}

/// Nested mappings are recorded too: they tell the scan which memory is an allocator's.
fn mapping_stack(call: &Call) -> Option<u32> {
    let stack = identify(call, 0)?;
    if stack.ending < ending::NESTED {
        count(call, MAPPINGS_SEEN);
    }
    Some(stack.id)
}

#[inline]
fn count(call: &Call, column: usize) {
    // Threads' stacks lie far apart, so this stands in for a thread id.
    call.state().run.allocations[bucket(call.base() as u64 >> 16, COUNTERS)][column].add(1);
}

fn note_exit(call: &Call) {
    const FP: usize = 5;
    let note = &call.state().run.exits[call.hook.index as usize % EXIT_NOTES];
    for (index, register) in note.registers.iter().enumerate().take(2 * WORD) {
        register.set(if index == FP { call.fp } else { call.word(call::REGISTERS + index as u8) });
    }
    note.return_address.set(call.return_address);
    note.sp.set(call.base() + WORD);
}
