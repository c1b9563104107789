//! What the agent has recorded, sorted by the part that it plays in a scan.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tapline_agent::layout::{Layer, ending};
use tapline_core::Address;
use tapline_process::{Process, Region, Result};

use super::ranges::RangeSet;
use crate::agent::{Block, Blocks, RecordedStack, StackId, StackReader};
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
    /// Whether the program is seen to have overwritten the agent's records.
    pub is_damaged: bool,
}

/// Whose a block is.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Program,
    Parent,
    Pool,
    Allocator,
    /// Its record is damaged.
    Unknown,
}

/// Reads each stack once.
struct Holders<'a> {
    tracking: &'a Tracking,
    reader: StackReader<'a>,
    /// With the upper half of the blocks' size.
    known: FxHashMap<StackId, (Holder, u32)>,
    traces: FxHashMap<StackId, Trace>,
}

impl Holders<'_> {
    fn of(&mut self, id: StackId, is_mapping: bool) -> (Holder, u32) {
        let Holders { tracking, reader, known, traces } = self;
        *known.entry(id).or_insert_with(|| {
            let generation = tracking.agent.generation();
            let is_sound = |stack: &RecordedStack| {
                stack.key.generation <= generation && tracking.hooks.get(stack.key.hook as usize).is_some()
            };
            let Some(stack) = reader.get(id).filter(is_sound) else { return (Holder::Unknown, 0) };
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
            (holder, stack.key.size_high)
        })
    }
}

impl Inventory {
    pub fn take(process: &dyn Process, tracking: &Tracking) -> Result<Inventory> {
        let Blocks { mut live, freed, mappings, is_damaged } = Blocks::read(process, &tracking.agent)?;
        let reader = StackReader::new(process, &tracking.agent)?;
        let mut holders = Holders { tracking, reader, known: FxHashMap::default(), traces: FxHashMap::default() };
        let is_damaged = is_damaged || !tracking.agent.is_intact(process);
        let mut inventory = Inventory { regions: process.regions()?, freed, is_damaged, ..Inventory::default() };

        // There may be tens of millions, so they are sorted out in place.
        let mapped: RangeSet = inventory.regions.iter().map(|region| region.range.clone()).collect();
        live.retain_mut(|block| {
            let (holder, size_high) = holders.of(block.stack, false);
            block.size += u64::from(size_high) << 32;
            // A runtime that is unloaded takes its heap with it.
            let is_there = mapped.clip(block.start..block.end() + 1u64).next().is_some();
            match holder {
                Holder::Pool if is_there => inventory.pool_memory.push(*block),
                Holder::Parent | Holder::Allocator | Holder::Unknown if is_there => inventory.hosts.push(*block),
                _ => {}
            }
            is_there && holder == Holder::Program
        });
        live.dedup_by(|block, last| {
            let is_carved = block.start < last.end() || block.start == last.start;
            inventory.hosts.extend(is_carved.then(|| std::mem::replace(last, *block)));
            is_carved
        });
        inventory.hosts.sort_by_key(|block| block.start);

        for (block, number) in mappings {
            match holders.of(block.stack, true).0 {
                Holder::Program => inventory.mappings.push((block, number)),
                Holder::Parent | Holder::Unknown => inventory.inherited_mappings.push(block),
                Holder::Pool => inventory.pool_memory.push(block),
                Holder::Allocator => inventory.allocator_mappings.push(block),
            }
        }
        inventory.is_damaged |= holders.known.values().any(|(holder, _)| *holder == Holder::Unknown);
        Ok(Inventory { blocks: live, traces: holders.traces, ..inventory })
    }

    pub fn is_in_block(&self, address: Address) -> bool {
        [&self.blocks, &self.hosts].into_iter().any(|blocks| {
            let before = &blocks[..blocks.partition_point(|block| block.start <= address)];
            before.last().is_some_and(|block| address < block.end())
        })
    }

    /// Whether a block or host of `layer` starts in `range`.
    pub fn has_block_in(&self, range: Range<Address>, layer: Layer) -> bool {
        [&self.blocks, &self.hosts].into_iter().any(|blocks| {
            let first = blocks.partition_point(|block| block.start < range.start);
            blocks[first..].iter().take_while(|block| block.start < range.end).any(|block| block.layer == layer)
        })
    }
}
