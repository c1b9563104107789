//! The agent's table of modules and their unwind rows.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::Arc;

use tapline_agent::layout::{MAX_MODULES, ModuleSlot, Row, rule};
use tapline_binary::{UnwindRow, UnwindRule};
use tapline_core::Address;
use tapline_process::{Access, Process, Result};

use super::{Agent, field, read_array, write_word};
use crate::module::LoadedModule;

#[derive(Clone)]
struct Slot {
    shared: ModuleSlot,
    /// Unknown for a module that only an earlier tapline saw.
    module: Option<Arc<LoadedModule>>,
}

#[derive(Clone, Default)]
pub struct ModuleTable(Vec<Slot>);

impl ModuleTable {
    /// Takes over from an earlier tapline. Nobody has followed the loader since, so all count as unloaded.
    pub fn adopt(process: &mut dyn Process, agent: &Agent) -> Result<ModuleTable> {
        let count = MAX_MODULES.min(agent.config(process)?.module_count as usize);
        let mut slots: Vec<ModuleSlot> = read_array(process, field!(agent, modules), count)?;
        slots.iter_mut().for_each(|slot| slot.size = 0);
        process.write(field!(agent, modules), bytemuck::cast_slice(&slots))?;
        Ok(ModuleTable(slots.into_iter().map(|shared| Slot { shared, module: None }).collect()))
    }

    pub fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    /// Even if it has been unloaded.
    pub fn module(&self, slot: usize) -> Option<&Arc<LoadedModule>> {
        self.0.get(slot)?.module.as_ref()
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Arc<LoadedModule>> {
        self.0.iter().filter(|slot| slot.shared.size != 0).filter_map(|slot| slot.module.as_ref())
    }

    /// Where the rows are.
    pub fn memory(&self) -> impl Iterator<Item = Range<Address>> {
        let size = |slot: &ModuleSlot| slot.row_count.wrapping_mul(size_of::<Row>() as u64);
        self.0.iter().map(move |slot| Address(slot.shared.rows)..Address(slot.shared.rows) + size(&slot.shared))
    }

    /// Rows are written once per build, however often and wherever it is loaded. Returns false if the table is full.
    pub fn load(
        &mut self,
        process: &mut dyn Process,
        agent: &Agent,
        modules: &[(Arc<LoadedModule>, &[UnwindRow])],
    ) -> Result<bool> {
        if self.0.len() + modules.len() > MAX_MODULES {
            return Ok(false);
        }
        let is_new = |(module, rows): &&(Arc<LoadedModule>, &[UnwindRow])| self.rows_of(module, rows).is_none();
        let new_rows: usize = modules.iter().filter(is_new).map(|(_, rows)| rows.len() + 1).sum();
        let mut room = match new_rows {
            0 => Address(0),
            count => process.allocate((count * size_of::<Row>()) as u64, Access::ReadWrite, None)?,
        };

        for (module, rows) in modules {
            let table = match self.rows_of(module, rows) {
                Some(table) => table,
                None => {
                    let (table, bytes) = (room, compile(rows));
                    process.write(table, bytemuck::cast_slice(&bytes))?;
                    room = room + size_of_val(&bytes[..]) as u64;
                    table
                }
            };
            let (start, row_count) = (module.base.0, rows.len() as u64 + 1);
            let shared = ModuleSlot { start, size: 0, rows: table.0, row_count, identity: module.identity };
            let index = self.0.iter().position(|slot| (slot.shared.start, slot.shared.rows) == (start, table.0));
            let index = index.unwrap_or(self.0.len());
            if index == self.0.len() {
                process.write(slot_address(agent, index), bytemuck::bytes_of(&shared))?;
                write_word(process, field!(agent, config.module_count), index as u64 + 1)?;
                self.0.push(Slot { shared, module: None });
            }
            // Another module may have had the same return addresses.
            let overlaps = |old: &Arc<LoadedModule>| old.base < module.range().end && module.base < old.range().end;
            if (0..self.0.len()).any(|other| other != index && self.module(other).is_some_and(overlaps)) {
                agent.forget_cached_stacks(process)?;
            }
            self.0[index].module = Some(module.clone());
            self.set_size(process, agent, index, module.size)?;
        }
        Ok(true)
    }

    pub fn unload(
        &mut self,
        process: &mut dyn Process,
        agent: &Agent,
        base: Address,
    ) -> Result<Option<Arc<LoadedModule>>> {
        let Some(index) = self.0.iter().position(|slot| slot.shared.start == base.0 && slot.shared.size != 0) else {
            return Ok(None);
        };
        self.set_size(process, agent, index, 0)?;
        Ok(self.0[index].module.clone())
    }

    fn rows_of(&self, module: &LoadedModule, rows: &[UnwindRow]) -> Option<Address> {
        let mut slots = self.0.iter().map(|slot| slot.shared);
        slots
            .find(|slot| (slot.identity, slot.row_count) == (module.identity, rows.len() as u64 + 1))
            .map(|slot| Address(slot.rows))
    }

    fn set_size(&mut self, process: &mut dyn Process, agent: &Agent, index: usize, size: u64) -> Result<()> {
        self.0[index].shared.size = size;
        write_word(process, slot_address(agent, index) + offset_of!(ModuleSlot, size) as u64, size)
    }
}

fn slot_address(agent: &Agent, index: usize) -> Address {
    field!(agent, modules) + (index * size_of::<ModuleSlot>()) as u64
}

/// The last row gives the one before it an end.
fn compile(rows: &[UnwindRow]) -> Vec<Row> {
    let compile = |row: &UnwindRow| {
        let (rule, offset, saved_fp) = match row.rule {
            UnwindRule::Unknown => (rule::UNKNOWN, 0, None),
            UnwindRule::Outermost => (rule::OUTERMOST, 0, None),
            UnwindRule::FromSp { offset, saved_fp } => (rule::FROM_SP, offset, saved_fp),
            UnwindRule::FromFp { offset, saved_fp } => (rule::FROM_FP, offset, saved_fp),
            UnwindRule::ThroughFp { offset } => (rule::THROUGH_FP, offset, None),
            UnwindRule::Signal => (rule::SIGNAL, 0, None),
        };
        Row { start: row.start.0, offset, saved_fp: saved_fp.unwrap_or(0), rule }
    };
    rows.iter().map(compile).chain([Row { start: u32::MAX, offset: 0, saved_fp: 0, rule: rule::UNKNOWN }]).collect()
}
