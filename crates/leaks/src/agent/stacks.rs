//! Reading the stacks that the agent recorded.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tapline_agent::layout::{
    FIRST_INNER_NODE, FRAME_ROOT, KEY_ROOT, NODE_PAGES, NODES_PER_PAGE, Node, PAGE, StackFrame, StackKey,
};
use tapline_core::Address;
use tapline_heap::StackId;
use tapline_process::{ReadMemory, Result};

use super::{Agent, field, read_array};

/// More frames than any walk looks at.
const MAX_PATH: usize = 512;

#[derive(Clone)]
pub struct RecordedStack {
    pub key: StackKey,
    /// One of [`tapline_agent::layout::ending`].
    pub ending: u32,
    pub frames: Vec<StackFrame>,
}

/// Reads only the nodes of the stacks that are asked for. Those lie close together, so it reads by the page.
pub struct StackReader<'a> {
    process: &'a dyn ReadMemory,
    index: Vec<u64>,
    pages: FxHashMap<Address, Vec<u64>>,
}

impl<'a> StackReader<'a> {
    pub fn new(process: &'a dyn ReadMemory, agent: &Agent) -> Result<StackReader<'a>> {
        let index = read_array(process, field!(agent, node_pages), NODE_PAGES)?;
        Ok(StackReader { process, index, pages: FxHashMap::default() })
    }

    /// `None` if the program has damaged the record.
    pub fn get(&mut self, id: StackId) -> Option<RecordedStack> {
        let leaf = self.node(id.0).filter(|_| id.0 < FIRST_INNER_NODE)?;
        let mut key = self.path(leaf.child, KEY_ROOT)?;
        key.reverse();
        let (key, ending) = StackKey::from_path(key.try_into().ok()?);
        let mut frames = self.path(leaf.parent, FRAME_ROOT)?;
        if leaf.value != 0 || !frames.is_empty() {
            frames.insert(0, leaf.value);
        }
        let frames = frames.into_iter().map(|frame| (frame != 0).then_some(StackFrame(frame)));
        Some(RecordedStack { key, ending, frames: frames.collect::<Option<_>>()? })
    }

    /// The values of the inner nodes from `id` up to `root`.
    fn path(&mut self, mut id: u32, root: u32) -> Option<Vec<u64>> {
        let mut values = Vec::new();
        while id != root {
            let node = self.node(id).filter(|_| id >= FIRST_INNER_NODE && values.len() < MAX_PATH)?;
            values.push(node.value);
            // A parent is made before its children, so it has the lower id.
            id = Some(node.parent).filter(|&parent| parent < id || parent == root)?;
        }
        Some(values)
    }

    fn node(&mut self, id: u32) -> Option<Node> {
        let page = Address(*self.index.get(id as usize / NODES_PER_PAGE)?);
        let address = page + (id as usize % NODES_PER_PAGE * size_of::<Node>()) as u64;
        // The links to its siblings are only for the agent.
        Some(bytemuck::cast([self.word(address)?, self.word(address + 8u64)?, 0]))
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
