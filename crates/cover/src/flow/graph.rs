//! Basic blocks and the edges between them.

use std::ops::Range;

use tapline_core::Rva;

use super::listing::Entry;
use super::{Flow, Listing, Op};

pub struct Graph {
    pub listing: Listing,
    /// In address order.
    pub blocks: Vec<Block>,
}

/// Calls do not end a block, unless they never return.
pub struct Block {
    pub ops: Range<usize>,
    /// Of a conditional jump, the way on comes first. A table gives one edge for each different target.
    pub edges: Vec<Edge>,
    /// The number of edges and entries that lead here.
    pub ways_in: u32,
    pub is_landing_pad: bool,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: Rva,
    /// `None` outside the function.
    pub block: Option<usize>,
}

impl Graph {
    pub fn new(listing: Listing) -> Graph {
        let mut graph = Graph { blocks: split(&listing), listing };
        for index in 0..graph.blocks.len() {
            let last = *graph.last_op(index);
            let edges: Vec<Edge> =
                targets(&graph.listing, &last).into_iter().map(|to| Edge { to, block: graph.block_at(to) }).collect();
            // A function that is only named like `exit` may return all the same.
            let after_exit = graph.block_at(last.end()).filter(|_| last.is_call() && !last.falls_through());
            for target in edges.iter().filter_map(|edge| edge.block).chain(after_exit) {
                graph.blocks[target].ways_in += 1;
            }
            graph.blocks[index].edges = edges;
        }
        for (rva, entry) in graph.listing.entries.clone() {
            if let Some(block) = graph.block_at(rva) {
                // An entry counts twice, so that a block with one way in has a block before it.
                graph.blocks[block].ways_in += 2;
                graph.blocks[block].is_landing_pad |= entry == Entry::LandingPad;
            }
        }
        graph
    }

    pub fn ops(&self, block: usize) -> &[Op] {
        &self.listing.ops[self.blocks[block].ops.clone()]
    }

    pub fn last_op(&self, block: usize) -> &Op {
        &self.listing.ops[self.blocks[block].ops.end - 1]
    }

    pub fn range(&self, block: usize) -> Range<Rva> {
        self.ops(block)[0].rva..self.last_op(block).end()
    }

    /// The block that starts at `rva`.
    pub fn block_at(&self, rva: Rva) -> Option<usize> {
        self.blocks.binary_search_by_key(&rva, |block| self.listing.ops[block.ops.start].rva).ok()
    }

    pub fn successors(&self, block: usize) -> impl Iterator<Item = usize> {
        self.blocks[block].edges.iter().filter_map(|edge| edge.block)
    }

    /// Whether several ways lead to the instruction at `rva`.
    pub fn is_join(&self, rva: Rva) -> bool {
        let is_entry = || self.listing.entries.iter().any(|entry| entry.0 == rva);
        self.block_at(rva)
            .is_some_and(|block| self.blocks[block].ways_in > 1 && (self.blocks[block].ways_in > 2 || !is_entry()))
    }

    /// The blocks that can be reached only by way of `block`, and that one itself.
    pub fn dominated_by(&self, block: usize) -> Vec<usize> {
        let mut is_reached = vec![false; self.blocks.len()];
        let mut reach = |mut waiting: Vec<usize>, barrier: Option<usize>| {
            let mut found = Vec::new();
            while let Some(next) = waiting.pop() {
                if Some(next) != barrier && !std::mem::replace(&mut is_reached[next], true) {
                    found.push(next);
                    waiting.extend(self.successors(next));
                }
            }
            found
        };
        reach(self.listing.entries.iter().filter_map(|entry| self.block_at(entry.0)).collect(), Some(block));
        reach(vec![block], None)
    }

    /// The edge's target, if nothing else leads there: then to see the block run is to see the edge taken.
    pub fn sole_target(&self, edge: Edge) -> Option<usize> {
        edge.block.filter(|&block| self.blocks[block].ways_in == 1 && !self.listing.is_open)
    }
}

fn targets(listing: &Listing, op: &Op) -> Vec<Rva> {
    match op.flow {
        Flow::Conditional(target) => vec![op.end(), target],
        Flow::Jump(target) => vec![target],
        Flow::Indirect => {
            let mut targets = listing.tables.get(&op.rva).map(|table| table.targets.clone()).unwrap_or_default();
            targets.sort();
            targets.dedup();
            targets
        }
        _ if op.falls_through() => vec![op.end()],
        _ => Vec::new(),
    }
}

fn split(listing: &Listing) -> Vec<Block> {
    let ops = &listing.ops;
    let jumps = ops.iter().filter_map(|op| match op.flow {
        Flow::Jump(target) | Flow::Conditional(target) => Some(target),
        _ => None,
    });
    let cases = listing.tables.values().flat_map(|table| table.targets.iter().copied());
    let mut is_target = vec![false; ops.len()];
    for rva in jumps.chain(cases).chain(listing.entries.iter().map(|entry| entry.0)) {
        if let Ok(index) = ops.binary_search_by_key(&rva, |op| op.rva) {
            is_target[index] = true;
        }
    }
    let mut blocks = Vec::new();
    let mut start = 0;
    for (index, op) in ops.iter().enumerate() {
        let runs_on = op.falls_through() && !matches!(op.flow, Flow::Conditional(_));
        if !runs_on || ops.get(index + 1).is_none_or(|next| next.rva != op.end() || is_target[index + 1]) {
            blocks.push(Block { ops: start..index + 1, edges: Vec::new(), ways_in: 0, is_landing_pad: false });
            start = index + 1;
        }
    }
    blocks
}
