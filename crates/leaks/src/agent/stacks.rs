//! Reading the stacks that the agent recorded.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tapline_agent::layout::{Check, PAGE, STACK_PAGES, STACKS_PER_PAGE, Stack, StackFrame, StackKey};
use tapline_core::Address;
use tapline_heap::StackId;
use tapline_process::{ReadMemory, Result};

use super::{Agent, field, read_array};

#[derive(Clone)]
pub struct RecordedStack {
    pub key: StackKey,
    /// One of [`tapline_agent::layout::ending`].
    pub ending: u32,
    pub frames: Vec<StackFrame>,
}

/// Records lie close together, so the target is read by the page.
pub struct StackReader<'a> {
    process: &'a dyn ReadMemory,
    index: Vec<u64>,
    pages: FxHashMap<Address, Vec<u64>>,
}

impl<'a> StackReader<'a> {
    pub fn new(process: &'a dyn ReadMemory, agent: &Agent) -> Result<StackReader<'a>> {
        let index = read_array(process, field!(agent, stack_pages), STACK_PAGES)?;
        Ok(StackReader { process, index, pages: FxHashMap::default() })
    }

    /// `None` if the program has damaged the record.
    pub fn get(&mut self, id: StackId) -> Option<RecordedStack> {
        let page = Address(*self.index.get(id.0 as usize / STACKS_PER_PAGE)?);
        let address = Address(self.word(page + (id.0 as usize % STACKS_PER_PAGE * 8) as u64)?);
        let header = self.words(address, size_of::<Stack>() / 8)?;
        let stack: Stack = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&header));
        if stack.id != id.0 {
            return None;
        }
        let frames = address + (size_of::<Stack>() + usize::from(stack.check_count) * size_of::<Check>()) as u64;
        let frames = self.words(frames, stack.frame_count.into())?.into_iter().map(StackFrame).collect();
        Some(RecordedStack { key: stack.key, ending: stack.ending, frames })
    }

    fn words(&mut self, start: Address, count: usize) -> Option<Vec<u64>> {
        (0..count as u64).map(|index| self.word(start + 8 * index)).collect()
    }

    fn word(&mut self, address: Address) -> Option<u64> {
        let start = address.align_down(PAGE);
        let page = match self.pages.entry(start) {
            Entry::Occupied(page) => page.into_mut(),
            Entry::Vacant(page) => page.insert(read_array(self.process, start, PAGE as usize / 8).ok()?),
        };
        Some(page[(address - start) as usize / 8])
    }
}
