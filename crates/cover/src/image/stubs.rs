//! The pages that hold a module's stubs. They are never unmapped, so those of an earlier attach or of an unloaded
//! copy of the module are found by their header and used again.

use std::hash::Hasher;
use std::ops::Range;

use rustc_hash::FxHasher;
use tapline_core::x86::PAGE;
use tapline_core::{Address, Bitness};
use tapline_process::{Access, Process, RegionKind, Result};

use crate::record::Subject;

const MAGIC: [u8; 8] = *b"tapstubs";
const HEADER_SIZE: u64 = 16;
/// Larger regions are a JIT's, and take too long to search.
const MAX_SEARCHED: u64 = 16 << 20;

/// Where the first stub is to go. `in_use` holds the same for the process's other modules.
pub fn find_room(
    process: &mut dyn Process,
    subject: &Subject,
    module: &Range<Address>,
    in_use: &[Address],
) -> Result<Address> {
    let size = HEADER_SIZE + u64::from(subject.plan.stubs_size);
    let header = header(subject);
    let is_in_reach = |start: Address| {
        process.bitness() == Bitness::Bits32 || (start + size).max(module.end) - start.min(module.start) < 1 << 31
    };
    for region in process.regions()? {
        let Range { start, end } = region.range;
        let may_be_ours = region.kind == RegionKind::Anonymous && region.executable && !region.writable;
        if !may_be_ours || !(size..size + MAX_SEARCHED).contains(&(end - start)) {
            continue;
        }
        // Neighbouring allocations may have become one region.
        for page in (start.0..=end.0 - size).step_by(PAGE as usize).map(Address).filter(|&page| is_in_reach(page)) {
            let mut found = [0; HEADER_SIZE as usize];
            if process.read(page, &mut found).is_ok() && found[..] == header && !in_use.contains(&(page + HEADER_SIZE))
            {
                return Ok(page + HEADER_SIZE);
            }
        }
    }
    let page = process.allocate(size.next_multiple_of(PAGE), Access::ReadExecute, Some(module.clone()))?;
    process.write(page, &header)?;
    Ok(page + HEADER_SIZE)
}

pub fn are_at(process: &dyn Process, first_stub: Address) -> bool {
    let mut found = [0; MAGIC.len()];
    process.read(first_stub - HEADER_SIZE, &mut found).is_ok() && found == MAGIC
}

/// Equal headers mean equal instructions, so that a thread left in an old stub is not disturbed by the new one.
fn header(subject: &Subject) -> Vec<u8> {
    let mut hasher = FxHasher::default();
    hasher.write(&assemble(subject, Address(0), Address(0), false));
    [MAGIC, hasher.finish().to_le_bytes()].concat()
}

/// With `is_armed`, the pads of the facts that are yet to be seen trap.
pub fn assemble(subject: &Subject, base: Address, at: Address, is_armed: bool) -> Vec<u8> {
    let mut bytes = vec![0; subject.plan.stubs_size as usize];
    for (index, function) in subject.plan.functions.iter().enumerate() {
        for patch in function.jumps.iter().filter_map(|jump| jump.patch.as_ref()) {
            let traps = |fact| is_armed && !subject.record.is_seen(index, fact);
            patch.stub.write(&mut bytes[patch.offset as usize..], at + u64::from(patch.offset), base, traps);
        }
    }
    bytes
}
