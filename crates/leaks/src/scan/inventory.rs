//! What the agent has recorded, sorted by the part that it plays in a scan.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tapline_agent::layout::{Layer, ending};
use tapline_core::Address;
use tapline_process::{Process, Region, Result};

use super::ranges::RangeSet;
use crate::agent::{Block, Blocks, StackId, StackReader};
use crate::target::Tracking;
use crate::trace::Trace;

#[derive(Default)]
pub struct Inventory {
    pub regions: Vec<Region>,
    pub traces: FxHashMap<StackId, Trace>,
    /// The blocks to judge: in address order, and not overlapping.
    pub blocks: Vec<Block>,
    /// Blocks that are taken to be in use: those inherited in a fork, and those that others are carved from.
    pub hosts: Vec<Block>,
    /// What a user's pool has taken for itself.
    pub pool_memory: Vec<Block>,
    pub freed: Vec<Block>,
    /// Pages that the program mapped, and the numbers that tell pieces of one mapping.
    pub mappings: Vec<(Block, u64)>,
    pub inherited_mappings: Vec<Block>,
    pub allocator_mappings: Vec<Block>,
    /// Blocks whose records the program has overwritten.
    pub damaged: u64,
}

/// Whose a block is.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Program,
    Parent,
    Pool,
    Allocator,
    Unknown,
}

impl Inventory {
    pub fn take(process: &dyn Process, tracking: &Tracking) -> Result<Inventory> {
        let Blocks { live, freed, mappings } = Blocks::read(process, &tracking.agent)?;
        let generation = tracking.agent.config(process)?.generation;
        let mut reader = StackReader::new(process, &tracking.agent)?;
        let (mut traces, mut holders) = (FxHashMap::default(), FxHashMap::default());
        let mut resolve = |id: StackId, is_mapping: bool| {
            *holders.entry(id).or_insert_with(|| {
                let Some(stack) = reader.get(id) else { return (Holder::Unknown, 0) };
                let holder = match (stack.ending, Trace::new(&stack, tracking)) {
                    (ending::POOLED, _) => Holder::Pool,
                    (ending::NESTED, _) => Holder::Allocator,
                    (_, Some(trace)) if is_mapping && trace.passes_allocator() => Holder::Allocator,
                    (_, Some(trace)) if stack.key.generation == generation => {
                        traces.insert(id, trace);
                        Holder::Program
                    }
                    _ => Holder::Parent,
                };
                (holder, u64::from(stack.key.size_high) << 32)
            })
        };

        let mut inventory = Inventory { regions: process.regions()?, freed, ..Inventory::default() };
        let mapped: RangeSet = inventory.regions.iter().map(|region| region.range.clone()).collect();
        inventory.blocks.reserve(live.len());
        for mut block in live {
            let (holder, upper_size) = resolve(block.stack, false);
            block.size += upper_size;
            // A runtime that is unloaded takes its heap with it.
            if mapped.clip(block.start..block.end() + 1u64).next().is_some() {
                inventory.add_block(block, holder);
            }
        }
        for (block, number) in mappings {
            match resolve(block.stack, true).0 {
                Holder::Program => inventory.mappings.push((block, number)),
                Holder::Parent | Holder::Unknown => inventory.inherited_mappings.push(block),
                Holder::Pool => inventory.pool_memory.push(block),
                Holder::Allocator => inventory.allocator_mappings.push(block),
            }
        }
        inventory.hosts.sort_by_key(|block| block.start);
        Ok(Inventory { traces, ..inventory })
    }

    /// Whether a block or host of `layer` starts in `range`.
    pub fn has_block_in(&self, range: Range<Address>, layer: Layer) -> bool {
        [&self.blocks, &self.hosts].into_iter().any(|blocks| {
            let first = blocks.partition_point(|block| block.start < range.start);
            blocks[first..].iter().take_while(|block| block.start < range.end).any(|block| block.layer == layer)
        })
    }

    fn add_block(&mut self, block: Block, holder: Holder) {
        match holder {
            Holder::Program => {
                self.hosts.extend(self.blocks.pop_if(|last| block.start < last.end() || block.start == last.start));
                self.blocks.push(block);
            }
            Holder::Pool => self.pool_memory.push(block),
            Holder::Parent | Holder::Allocator | Holder::Unknown => self.hosts.push(block),
        }
        self.damaged += u64::from(holder == Holder::Unknown);
    }
}
