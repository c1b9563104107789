//! Finding the unwind row for an address.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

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
    let (slot, offset) = slot_of(state, address)?;
    let rows = rows(&state.modules[slot % MAX_MODULES]);
    let index = rows.partition_point(|row| row.start <= offset).wrapping_sub(1);
    hint.store((slot as u64) << 32 | u64::from(index as u32), Relaxed);
    Some(Found { slot, offset, row: *rows.get(index).unwrap_or(&NO_ROW) })
}

/// The slot of the module that holds `address`, and the offset in that module.
#[inline]
fn slot_of(state: &State, address: usize) -> Option<(usize, u32)> {
    let module = |slot: usize| &state.modules[slot % MAX_MODULES];
    let holding = |slot: usize| Some((slot, offset_in(module(slot), address)?));
    let version = state.config.module_order_version.get();
    let [count, order @ ..] = &state.module_order;
    let order = order.get(..count.load(Acquire).into()).unwrap_or_default();
    let above = order.partition_point(|slot| module(slot.load(Acquire).into()).start.get() <= address);
    let found = order.get(above.wrapping_sub(1)).and_then(|slot| holding(slot.load(Acquire).into()));
    if found.is_some() || state.config.module_order_version.get() == version & !1 {
        return found;
    }
    // tapline is rewriting the order, or was killed while it did.
    (0..state.config.module_count.get().min(MAX_MODULES)).find_map(holding)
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
