//! The reachability scan: from outside, with the process paused.

mod graph;
mod interior;
mod inventory;
mod memory;
mod ranges;
mod roots;
mod segments;
mod threads;

use graph::{BlockIndex, Edge, Graph, Verdicts};
pub use inventory::Inventory;
use memory::Memory;
use ranges::RangeSet;
use roots::Roots;
use rustc_hash::{FxHashMap, FxHashSet};
use tapline_agent::layout::{Layer, PAGE};
use tapline_core::Address;
use tapline_model::Kind;
use tapline_process::{Process, RegionKind, Result};
use threads::ThreadRoots;

use crate::agent::Block;
use crate::findings::Tally;
use crate::suppress::is_kept_by_runtime;
use crate::target::{Sight, Tracking};

pub struct Scan<'a> {
    pub tracking: &'a Tracking,
    pub inventory: &'a Inventory,
    pub sight: Sight,
    pub judges_mappings: bool,
}

impl Scan<'_> {
    pub fn run(&self, process: &mut dyn Process, tally: &mut Tally) -> Result<()> {
        let Inventory { blocks, regions, mappings, .. } = self.inventory;
        let threads = ThreadRoots::of(process, self.tracking)?;
        let roots = Roots::of(process, self.tracking, self.inventory, &threads, self.sight)?;
        let readable = regions.iter().filter(|region| region.kind != RegionKind::Device);
        let needed = roots.program.with(roots.pools.iter().chain(coarse(blocks).iter()));
        let readable = readable.filter(|region| needed.clip(region.range.clone()).next().is_some());
        let mut memory =
            Memory::new(process, readable.flat_map(|region| process.touched(region.range.clone())).collect());

        let index = BlockIndex::new(blocks);
        let mut held =
            HeldMappings { mappings: if self.judges_mappings { mappings } else { &[] }, held: FxHashSet::default() };
        let mut from_roots: Vec<Edge> = threads.registers.iter().filter_map(|word| index.find(*word)).collect();
        let running_on = threads.stack_pointers.iter().filter_map(|sp| index.find(*sp));
        from_roots.extend(running_on.map(|edge| Edge { offset: 0, ..edge }));
        threads.registers.iter().chain(&threads.stack_pointers).for_each(|word| held.note(Address(0), *word));
        for (ranges, is_pool) in [(&roots.program, false), (&roots.pools, true)] {
            for range in ranges.iter() {
                memory.scan(range, |place, word| {
                    held.note(place, word);
                    let Some(edge) = index.find(word) else { return };
                    let block = &blocks[edge.block as usize];
                    let is_bookkeeping = (is_pool && block.layer == Layer::Pool)
                        || (interior::is_next_chunk(block, word) && roots.glibc_bins.contains(place));
                    from_roots.extend((!is_bookkeeping).then_some(edge));
                });
            }
        }

        let mut graph = Graph::default();
        for block in blocks {
            memory.scan(block.range(), |place, word| {
                held.note(place, word);
                index.find(word).into_iter().for_each(|edge| graph.add(edge));
            });
            graph.end_block();
        }

        let mut verdicts = self.judge(process, &graph, from_roots);
        for (position, block) in blocks.iter().enumerate() {
            let kind = verdicts.kinds[position];
            tally.add(block, kind, (kind == Kind::Indirect).then(|| blocks[verdicts.leader(position)].stack));
        }
        for (block, number) in held.mappings {
            tally.add(block, if held.held.contains(number) { Kind::Reachable } else { Kind::Lost }, None);
        }
        Ok(())
    }

    fn judge(&self, process: &dyn Process, graph: &Graph, roots: Vec<Edge>) -> Verdicts {
        let Inventory { blocks, regions, traces, .. } = self.inventory;
        let mut kept = FxHashMap::default();
        graph.judge(roots, |edge| {
            let block = &blocks[edge.block as usize];
            // The loader holds its tables of thread-local blocks this way, and users' pointers hang from them.
            *kept.entry(block.stack).or_insert_with(|| is_kept_by_runtime(&traces[&block.stack]))
                || interior::is_explained(process, regions, block, edge.offset.into())
        })
    }
}

/// Roughly where the blocks are, in few ranges.
fn coarse(blocks: &[Block]) -> RangeSet {
    let runs = blocks.chunk_by(|a, b| b.start - a.end() < PAGE);
    runs.map(|run| run[0].start..run[run.len() - 1].end()).collect()
}

/// A mapping is in use if anything outside it points anywhere into it.
struct HeldMappings<'a> {
    mappings: &'a [(Block, u64)],
    held: FxHashSet<u64>,
}

impl HeldMappings<'_> {
    #[inline]
    fn note(&mut self, place: Address, word: Address) {
        let before = self.mappings.partition_point(|(mapping, _)| mapping.start <= word);
        if let Some((mapping, number)) = self.mappings[..before].last()
            && mapping.range().contains(&word)
            && !mapping.range().contains(&place)
        {
            self.held.insert(*number);
        }
    }
}
