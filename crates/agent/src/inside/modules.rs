//! Finding the unwind row for an address.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::{Word, bucket};
use crate::layout::{MAX_MODULES, ModuleSlot, ROW_HINTS, Row, State, rule};

pub const NO_ROW: Row = Row { start: 0, offset: 0, saved_fp: 0, rule: rule::UNKNOWN };

pub struct Found {
    pub slot: usize,
    pub offset: u32,
    pub row: Row,
}

/// Hints are checked before use, so they need no upkeep when modules come and go.
#[inline]
pub fn find(state: &State, address: usize) -> Option<Found> {
    let hint = &state.row_hints[bucket(address as u64, ROW_HINTS)];
    let guess = hint.load(Relaxed);
    let (slot, index) = ((guess >> 32) as usize % MAX_MODULES, guess as u32 as usize);
    let module = &state.modules[slot];
    if let Some(offset) = offset_in(module, address)
        && let Some([row, next, ..]) = rows(module).get(index..)
        && (row.start..next.start).contains(&offset)
    {
        return Some(Found { slot, offset, row: *row });
    }
    search(state, address, hint)
}

#[cold]
fn search(state: &State, address: usize, hint: &AtomicU64) -> Option<Found> {
    let modules = state.modules.iter().take(state.config.module_count.get());
    modules.enumerate().find_map(|(slot, module)| {
        let (offset, rows) = (offset_in(module, address)?, rows(module));
        let index = rows.partition_point(|row| row.start <= offset).wrapping_sub(1);
        hint.store((slot as u64) << 32 | u64::from(index as u32), Relaxed);
        Some(Found { slot, offset, row: *rows.get(index).unwrap_or(&NO_ROW) })
    })
}

#[inline]
fn offset_in(module: &ModuleSlot<AtomicU64>, address: usize) -> Option<u32> {
    // tapline writes the size last, so it is read first.
    let size = module.size.get();
    let offset = address.wrapping_sub(module.start.get());
    (offset < size).then_some(offset as u32)
}

#[inline]
fn rows(module: &ModuleSlot<AtomicU64>) -> &[Row] {
    // SAFETY: callers have seen the slot's size, so tapline has filled in the rest, and it never frees rows.
    unsafe { core::slice::from_raw_parts(module.rows.get() as *const Row, module.row_count.get()) }
}
