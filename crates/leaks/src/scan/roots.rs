//! Which memory counts as the program's own, so that what it points at is in use.
//!
//! When in doubt, memory is a root: that may hide a leak, but never invents one.

use std::ops::Range;

use tapline_agent::layout::Layer;
use tapline_binary::Format;
use tapline_core::Address;
use tapline_process::{Process, Region, RegionKind, Result};

use super::inventory::Inventory;
use super::ranges::RangeSet;
use super::segments::heap_segments;
use super::threads::ThreadRoots;
use crate::agent::Block;
use crate::hook::STUB_SIZE;
use crate::target::{Sight, Tracking};

/// Each of glibc's further arenas starts a heap of this alignment, with its bins.
const GLIBC_HEAP: u64 = 64 << 20;
const GLIBC_ARENA: u64 = 2256;

pub struct Roots {
    pub program: RangeSet,
    /// A pool's own memory, whose pointers to its blocks are only bookkeeping.
    pub pools: RangeSet,
    /// Where glibc keeps pointers to the headers of free chunks, which overlap the blocks before them.
    pub glibc_bins: RangeSet,
}

fn set<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> RangeSet {
    blocks.into_iter().map(Block::range).collect()
}

impl Roots {
    pub fn of(
        process: &dyn Process,
        tracking: &Tracking,
        inventory: &Inventory,
        threads: &ThreadRoots,
        sight: Sight,
    ) -> Result<Roots> {
        let candidates = data_regions(&inventory.regions, tracking).without(&tapline_memory(process, tracking)?);
        let heaps = regions_holding(inventory, Layer::Heap);
        let stacks: RangeSet = threads.stacks.iter().cloned().collect();
        // An allocation that went unseen may have taken a freed block's place.
        let freed = |layer| {
            set(inventory.freed.iter().filter(|block| block.layer == layer && sight > Sight::Partial)).without(&stacks)
        };
        let own_mappings = || inventory.mappings.iter().map(|(block, _)| block).chain(&inventory.inherited_mappings);
        let mut freed_in_pools = freed(Layer::Pool);
        if freed_in_pools != RangeSet::default() {
            let reused = own_mappings()
                .chain(&inventory.hosts)
                .filter(|block| block.layer == Layer::Pool || !inventory.has_block_in(block.range(), Layer::Pool));
            freed_in_pools = freed_in_pools.within(&regions_holding(inventory, Layer::Pool)).without(&set(reused));
        }
        let pool_memory = set(&inventory.pool_memory);

        let mut stale = freed(Layer::Heap).within(&heaps).without(&set(own_mappings())).with(allocator_data(tracking));
        if sight == Sight::All {
            stale =
                stale.with(set(&inventory.allocator_mappings).iter().chain(heap_segments(process, inventory).iter()));
        }
        let in_use = set(&inventory.hosts).with(threads.in_transit.iter().cloned()).within(&candidates);
        let program = candidates.without(&stale).without(&pool_memory).with(in_use.iter());
        let program = program.without(&freed_in_pools.with(threads.dead.iter().cloned()));

        let outside_blocks = |set: RangeSet| set.without_sorted(inventory.blocks.iter().map(Block::range));
        Ok(Roots {
            program: outside_blocks(program),
            pools: outside_blocks(pool_memory.without(&freed_in_pools)),
            glibc_bins: glibc_bins(tracking, &heaps),
        })
    }
}

/// Memory that the program can have stored a pointer in.
fn data_regions(regions: &[Region], tracking: &Tracking) -> RangeSet {
    let is_elf = |region: &Region| {
        tracking
            .modules
            .loaded()
            .any(|module| module.binary.format() == Format::Elf && module.range().contains(&region.range.start))
    };
    let holds_data = |(index, region): &(usize, &Region)| match region.kind {
        RegionKind::Anonymous => true,
        RegionKind::Device => false,
        // ELF's relocated data is written early on, and then made read-only. The writable rest follows it.
        RegionKind::Mapped => {
            let precedes_data =
                regions.get(index + 1).is_some_and(|next| next.writable && next.range.start == region.range.end);
            region.writable || (precedes_data && !region.executable && is_elf(region))
        }
    };
    regions.iter().enumerate().filter(holds_data).map(|(_, region)| region.range.clone()).collect()
}

fn tapline_memory(process: &dyn Process, tracking: &Tracking) -> Result<RangeSet> {
    let stubs =
        tracking.hooks.all().iter().map(|installed| Address(installed.hook.stub)).map(|stub| stub..stub + STUB_SIZE);
    Ok(tracking.agent.memory(process)?.into_iter().chain(tracking.modules.memory()).chain(stubs).collect())
}

/// Elsewhere, a freed block's addresses may since have been unmapped and put to other uses.
fn regions_holding(inventory: &Inventory, layer: Layer) -> RangeSet {
    inventory
        .regions
        .iter()
        .filter(|region| inventory.has_block_in(region.range.clone(), layer))
        .map(|region| region.range.clone())
        .collect()
}

/// The variables of jemalloc, tcmalloc and mimalloc.
fn allocator_data(tracking: &Tracking) -> impl Iterator<Item = Range<Address>> {
    tracking.modules.loaded().flat_map(|module| {
        let runtime = &module.survey.runtime;
        let whole = runtime.is_allocator_library.then(|| module.range());
        runtime.allocator_data.iter().map(|variable| module.place(variable)).chain(whole)
    })
}

fn glibc_bins(tracking: &Tracking, heaps: &RangeSet) -> RangeSet {
    let glibcs = tracking.modules.loaded().filter(|module| module.survey.runtime.has_glibc_malloc);
    let main = glibcs.filter_map(|module| match &module.survey.runtime.main_arena {
        Some(arena) => Some(module.place(arena)),
        None => (!module.is_program).then(|| module.range()),
    });
    let starts =
        heaps.iter().flat_map(|heap| (heap.start.align_up(GLIBC_HEAP).0..heap.end.0).step_by(GLIBC_HEAP as usize));
    main.chain(starts.map(|start| Address(start)..Address(start + GLIBC_ARENA))).collect()
}
