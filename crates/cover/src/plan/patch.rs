//! Leads the edges that no probe can show through a [`Stub`], at no cost in traps for the ways already seen.

use std::ops::Range;

use tapline_core::x86::{self, displacement};
use tapline_core::{Address, Rva};

use super::stub::Stub;
use super::window::Windows;
use super::{Fact, Jump};
use crate::flow::{Code, EntryForm, Flow, Graph, Op, Table};

pub struct Patch {
    /// The instructions that it changes. Empty if it changes a table.
    pub code: Range<Rva>,
    pub redirect: Redirect,
    pub stub: Stub,
    /// The stub's place among the module's stubs.
    pub offset: u32,
}

pub enum Redirect {
    /// The jump has a 32-bit displacement, which is pointed at the stub.
    Displacement,
    /// The instructions run in the stub, and a jump to it takes their place.
    Moved,
    /// Entries of the jump's table are pointed into the stub.
    Entries { form: EntryForm, entries: Vec<TableEntry> },
}

pub struct TableEntry {
    rva: Rva,
    target: Rva,
    /// The offset of the pad in the stub.
    pad: u32,
}

/// Bytes to be put at a place in the module.
pub type Edit = (Rva, Vec<u8>);

/// Gives a patch to each jump that can have one.
pub fn choose(code: &dyn Code, graph: &Graph, probes: &[(Rva, Fact)], jumps: &mut [Jump]) {
    let mut windows = Windows::new(code, graph, probes);
    for jump in jumps {
        let ops = &graph.listing.ops;
        let index = ops.partition_point(|op| op.rva < jump.rva);
        jump.patch = match graph.listing.tables.get(&jump.rva) {
            Some(table) => through_table(table, jump),
            None => through_displacement(&ops[index], jump).or_else(|| windows.around(index, jump)),
        };
    }
}

fn through_displacement(op: &Op, jump: &Jump) -> Option<Patch> {
    let [(target, fact)] = jump.edges[..] else { return None };
    if !op.instruction.is_jcc_near() || op.instruction.len() < 6 || op.flow != Flow::Conditional(target) {
        return None;
    }
    let mut stub = Stub::default();
    stub.pad(Some(fact));
    stub.jump(target);
    Some(Patch { code: op.rva..op.end(), redirect: Redirect::Displacement, stub, offset: 0 })
}

/// Only a table whose index is checked is sure to end where it seems to, and to be nothing but a `switch`'s.
fn through_table(table: &Table, jump: &Jump) -> Option<Patch> {
    table.guard?;
    let mut stub = Stub::default();
    let mut entries = Vec::new();
    for &(target, fact) in &jump.edges {
        let indices = (0..).zip(&table.targets).filter(|(_, other)| **other == target);
        let rvas = indices.map(|(index, _): (u32, _)| table.start + index * table.form.size());
        entries.extend(rvas.map(|rva| TableEntry { rva, target, pad: stub.size() }));
        stub.pad(Some(fact));
        stub.jump(target);
    }
    let redirect = Redirect::Entries { form: table.form, entries };
    Some(Patch { code: jump.rva..jump.rva, redirect, stub, offset: 0 })
}

impl Patch {
    /// What installs it in the module at `base`. `None` if a table's entries cannot reach the stub.
    pub fn edits(&self, base: Address, stub: Address) -> Option<Vec<Edit>> {
        let Range { start, end } = self.code;
        match &self.redirect {
            Redirect::Displacement => Some(vec![(end - 4, displacement(base + end, stub).into())]),
            Redirect::Moved => Some(vec![(start, x86::jump(base + start, stub).into())]),
            Redirect::Entries { form, entries } => (entries.iter())
                .map(|entry| Some((entry.rva, encode(*form, base, stub + u64::from(entry.pad))?)))
                .collect(),
        }
    }

    /// The data that it changes.
    pub fn table_entries(&self) -> impl Iterator<Item = Range<Rva>> {
        let (size, entries) = match &self.redirect {
            Redirect::Entries { form, entries } => (form.size(), entries.as_slice()),
            _ => (0, &[][..]),
        };
        entries.iter().map(move |entry| entry.rva..entry.rva + size)
    }

    /// What the bytes that it changes hold without it.
    pub fn originals(&self, code: &dyn Code, base: Address) -> Vec<Edit> {
        match &self.redirect {
            Redirect::Entries { form, entries } => {
                entries.iter().filter_map(|it| Some((it.rva, encode(*form, base, base + it.target)?))).collect()
            }
            _ => vec![(self.code.start, code.bytes(&self.code).into())],
        }
    }
}

/// A table entry that leads to `target`.
fn encode(form: EntryForm, base: Address, target: Address) -> Option<Vec<u8>> {
    match form {
        EntryForm::Pointer { size } => Some(target.0.to_le_bytes()[..size as usize].into()),
        EntryForm::Offset { from, is_signed } => {
            let distance = (target - (base + from)) as i64;
            let fits = i32::try_from(distance).is_ok() && (is_signed || distance >= 0);
            fits.then(|| displacement(base + from, target).into())
        }
    }
}
