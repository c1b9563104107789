//! Threads' stacks. A wrong range here makes a false leak, so what is not certain is left unknown.

use std::ops::Range;

use tapline_core::Address;

use super::maps::{Maps, PAGE};
use super::memory::Memory;

/// glibc and musl put a thread's control block within this distance of its stack's top.
const CONTROL_BLOCK_ROOM: u64 = 2 * PAGE;
/// Where glibc keeps the thread's id in it, on x86-64 in every version.
const TID_OFFSET: usize = 0x2d0;

/// A stack that the thread library knows, with the thread's static TLS and control block at its top.
pub struct ThreadStack {
    pub range: Range<Address>,
    thread_pointer: Address,
    control_block: Vec<u64>,
}

impl ThreadStack {
    /// The mapping alone would not do: it merges with its neighbours, and a program may supply a stack from its heap.
    /// But both libraries note the stack's start and size side by side, and glibc the guard's size after them.
    pub fn of(memory: &Memory, maps: &Maps, thread_pointer: Address) -> Option<ThreadStack> {
        let mapping = maps.containing(thread_pointer).filter(|mapping| mapping.writable)?;
        let length = (mapping.range.end - thread_pointer).min(PAGE);
        let control_block: Vec<u64> = memory.get_many(thread_pointer, length as usize / 8).ok()?;
        control_block.first().filter(|&&itself| itself == thread_pointer.0)?;
        let range = control_block.windows(3).find_map(|words| {
            let (start, size) = (Address(words[0]), words[1]);
            let end = Address(start.0.checked_add(size)?);
            let guard = if words[2] < size && words[2].is_multiple_of(PAGE) { words[2] } else { 0 };
            let is_just_above = end > thread_pointer && end - thread_pointer <= CONTROL_BLOCK_ROOM;
            let is_plausible = size >= PAGE && size < start.0 && start < thread_pointer && end <= mapping.range.end;
            (is_just_above && is_plausible).then(|| (start + guard).max(mapping.range.start)..end)
        })?;
        Some(ThreadStack { range, thread_pointer, control_block })
    }

    /// What is of no more use once the thread has ended.
    pub fn dead_ranges(&self) -> Vec<Range<Address>> {
        let tail = self.control_block.get(TID_OFFSET / 8..).unwrap_or_default();
        let tail = &tail
            [..tail.len().min((self.range.end - self.thread_pointer).saturating_sub(TID_OFFSET as u64) as usize / 8)];
        let is_joined = tail.first().is_some_and(|&word| word as i32 == -1);
        // A detached thread names itself as the one that joins it.
        let is_detached = tail.contains(&self.thread_pointer.0);
        let mut ranges = vec![self.range.start..self.thread_pointer];
        // Until then, the control block holds the thread's result. Its head always holds the TLS vector, for reuse.
        if is_joined || is_detached {
            ranges.push(self.thread_pointer + TID_OFFSET as u64..self.range.end);
        }
        ranges
    }
}
