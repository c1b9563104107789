//! Capturing a [`Snapshot`] of a paused process.

mod room;
mod shared;

use std::ops::Range;

use tapline_core::{Address, RangeSet};

use super::maps::{Mapping, Maps};
use super::memory::Memory;
use super::procfs;
use super::tree::Tree;
use crate::snapshot::AddressSpace;
use crate::{RegionKind, Result, Snapshot};

/// Copying this much endangers nobody, so it is not worth asking how much room there is.
const SMALL: u64 = 4 << 20;

impl Tree {
    /// Gives `snapshot` the memory of its process.
    pub fn capture_memory(&mut self, snapshot: &mut Snapshot, maps: &Maps) -> Result<()> {
        let (memory, tid) = (self.tracee(snapshot.pid)?.memory.clone(), self.living_thread(snapshot.pid));
        shared::copy_unmapped_pages(&mut snapshot.copied, &memory, maps, tid);
        let wanted = touched_pages(&memory, data_mappings(maps));
        let room = if wanted.size() <= SMALL { u64::MAX } else { room::available_to(procfs::own_tid()) };
        snapshot.copy_or_borrow(memory.clone(), &wanted, room);
        memory.verify()
    }
}

/// The mappings in which the program can have stored a pointer.
fn data_mappings(maps: &Maps) -> impl Iterator<Item = &Mapping> {
    let holds_data = |(index, mapping): &(usize, &Mapping)| {
        // The loader makes relocated data read-only once it has written it. The writable data follows.
        let precedes_data = || maps.0.get(index + 1).is_some_and(|next| next.writable);
        match mapping.kind() {
            RegionKind::Anonymous => mapping.readable || mapping.writable,
            RegionKind::Mapped if mapping.is_shared || mapping.executable => mapping.writable,
            RegionKind::Mapped => mapping.writable || (mapping.readable && precedes_data()),
            RegionKind::Device => false,
        }
    };
    maps.0.iter().enumerate().filter(holds_data).map(|(_, mapping)| mapping)
}

fn touched_pages<'a>(memory: &Memory, mappings: impl Iterator<Item = &'a Mapping>) -> RangeSet {
    let joined: RangeSet = mappings.map(|mapping| mapping.range.clone()).collect();
    joined.iter().flat_map(|range| memory.touched(range)).collect()
}

impl AddressSpace for Memory {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<()> {
        Memory::read(self, address, buffer)
    }

    fn touched(&self, range: Range<Address>) -> Vec<Range<Address>> {
        self.pages_in_use(&range).unwrap_or_else(|| vec![range])
    }

    fn verify(&self) -> Result<()> {
        // While there is an address space, this fails in another way.
        match Memory::read(self, Address(0), &mut [0]) {
            Err(gone @ crate::Error::Gone(_)) => Err(gone),
            _ => Ok(()),
        }
    }
}
