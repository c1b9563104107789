//! The agent's table of modules and their unwind rows.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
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
pub struct ModuleTable {
    slots: Vec<Slot>,
    /// The slots of the loaded modules, in address order.
    order: Vec<u16>,
    /// Where the rows are, by a build's identity and its number of rows.
    rows: FxHashMap<(u64, u64), Address>,
    /// The slots, by their start and the address of their rows.
    by_place: FxHashMap<(u64, u64), usize>,
    /// Whether the agent may have cached stacks that pass through a module that is gone.
    has_unloaded: bool,
}

impl ModuleTable {
    /// Takes over from an earlier tapline. Nobody has followed the loader since, so all count as unloaded.
    pub fn adopt(process: &mut dyn Process, agent: &Agent) -> Result<ModuleTable> {
        let mut slots = read_slots(process, agent)?;
        slots.iter_mut().for_each(|slot| slot.size = 0);
        process.write(field!(agent, modules), bytemuck::cast_slice(&slots))?;
        Ok(ModuleTable::of(slots.into_iter().map(|shared| Slot { shared, module: None })))
    }

    /// Leaves out what was added to the parent's table after `child` was forked.
    pub fn follow_into(&mut self, child: &dyn Process, agent: &Agent) -> Result<()> {
        let inherited = read_slots(child, agent)?.into_iter().zip(std::mem::take(&mut self.slots));
        *self = ModuleTable::of(inherited.map(|(theirs, mut slot)| {
            slot.shared.size = slot.shared.size.min(theirs.size);
            slot
        }));
        Ok(())
    }

    fn of(slots: impl Iterator<Item = Slot>) -> ModuleTable {
        let mut table = ModuleTable { has_unloaded: true, ..ModuleTable::default() };
        slots.for_each(|slot| table.push(slot));
        table.order = (0..table.slots.len() as u16).filter(|&index| table.shared(index).size != 0).collect();
        table.order.sort_by_key(|&index| table.slots[usize::from(index)].shared.start);
        table
    }

    fn push(&mut self, slot: Slot) {
        let ModuleSlot { start, rows, row_count, identity, .. } = slot.shared;
        self.rows.insert((identity, row_count), Address(rows));
        self.by_place.insert((start, rows), self.slots.len());
        self.slots.push(slot);
    }

    fn shared(&self, index: u16) -> &ModuleSlot {
        &self.slots[usize::from(index)].shared
    }

    /// Even if it has been unloaded.
    pub fn module(&self, slot: usize) -> Option<&Arc<LoadedModule>> {
        self.slots.get(slot)?.module.as_ref()
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Arc<LoadedModule>> {
        self.slots.iter().filter(|slot| slot.shared.size != 0).filter_map(|slot| slot.module.as_ref())
    }

    /// Where the rows are.
    pub fn memory(&self) -> impl Iterator<Item = Range<Address>> {
        let size = |slot: &ModuleSlot| slot.row_count.wrapping_mul(size_of::<Row>() as u64);
        self.slots.iter().map(move |slot| Address(slot.shared.rows)..Address(slot.shared.rows) + size(&slot.shared))
    }

    /// Rows are written once per build, however often and wherever it is loaded. Returns false if the table is full.
    ///
    /// Other threads of the process may be running.
    pub fn load(
        &mut self,
        process: &mut dyn Process,
        agent: &Agent,
        modules: &[(Arc<LoadedModule>, &[UnwindRow])],
    ) -> Result<bool> {
        if self.slots.len() + modules.len() > MAX_MODULES {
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
            let index = self.by_place.get(&(start, table.0)).copied().unwrap_or(self.slots.len());
            if index == self.slots.len() {
                process.write(slot_address(agent, index), bytemuck::bytes_of(&shared))?;
                write_word(process, field!(agent, config.module_count), index as u64 + 1)?;
                self.push(Slot { shared, module: None });
            }
            match self.position_of(module.base) {
                Ok(position) => self.order[position] = index as u16,
                Err(position) => self.order.insert(position, index as u16),
            }
            self.slots[index].module = Some(module.clone());
            self.set_size(process, agent, index, module.size)?;
        }
        self.write_order(process, agent)?;
        // The module that is gone may have had the same return addresses as one of these.
        if std::mem::take(&mut self.has_unloaded) {
            agent.forget_cached_stacks(process)?;
        }
        Ok(true)
    }

    /// The slot stays in the agent's order until the next load. With a size of zero it matches no address.
    pub fn unload(
        &mut self,
        process: &mut dyn Process,
        agent: &Agent,
        base: Address,
    ) -> Result<Option<Arc<LoadedModule>>> {
        let Ok(position) = self.position_of(base) else { return Ok(None) };
        let index = self.order.remove(position).into();
        self.has_unloaded = true;
        self.set_size(process, agent, index, 0)?;
        Ok(self.slots[index].module.clone())
    }

    fn position_of(&self, base: Address) -> std::result::Result<usize, usize> {
        self.order.binary_search_by_key(&base.0, |&index| self.shared(index).start)
    }

    fn write_order(&self, process: &mut dyn Process, agent: &Agent) -> Result<()> {
        let odd = agent.config(process)?.module_order_version | 1;
        let counted = [&[self.order.len() as u16], &self.order[..]].concat();
        write_word(process, field!(agent, config.module_order_version), odd)?;
        process.write(field!(agent, module_order), bytemuck::cast_slice(&counted))?;
        write_word(process, field!(agent, config.module_order_version), odd.wrapping_add(1))
    }

    fn rows_of(&self, module: &LoadedModule, rows: &[UnwindRow]) -> Option<Address> {
        self.rows.get(&(module.identity, rows.len() as u64 + 1)).copied()
    }

    fn set_size(&mut self, process: &mut dyn Process, agent: &Agent, index: usize, size: u64) -> Result<()> {
        self.slots[index].shared.size = size;
        write_word(process, slot_address(agent, index) + offset_of!(ModuleSlot, size) as u64, size)
    }
}

fn read_slots(process: &dyn Process, agent: &Agent) -> Result<Vec<ModuleSlot>> {
    read_array(process, field!(agent, modules), MAX_MODULES.min(agent.config(process)?.module_count as usize))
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
