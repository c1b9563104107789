//! A unit's functions with their lines.

use std::sync::Arc;

use gimli::UnitOffset;
use rustc_hash::FxHashMap;

use super::entries::Procedure;
use super::naming::Declared;
use super::units::Unit;
use super::{Context, lines};
use crate::line_table::{self, UnitTable, Wanted};
use crate::{Function, InlinedCall, LineRow, Place, SourceFile, names};

/// The source files of one unit, and those of other units that its functions are declared in.
pub(super) struct Files<'a> {
    unit: &'a Unit,
    list: Vec<SourceFile>,
    is_wanted: Vec<bool>,
    wanted: Wanted<'a>,
    /// By the other unit's address, and the index there.
    borrowed: FxHashMap<(*const Unit, u32), u32>,
}

impl Files<'_> {
    pub fn is_wanted(&self, place: Option<Place>) -> bool {
        place.is_some_and(|place| self.is_wanted.get(place.file as usize) == Some(&true))
    }

    /// Link-time optimization and `dwz` put declarations into other units than their code.
    pub fn place(&mut self, declared: Option<Declared>) -> Option<Place> {
        let Declared { unit, place } = declared?;
        if std::ptr::eq(unit, self.unit) {
            return Some(place);
        }
        let file = *self.borrowed.entry((unit, place.file)).or_insert_with(|| {
            let file = lines::file(unit.get(), place.file).unwrap_or_default();
            self.list.iter().position(|own| *own == file).unwrap_or_else(|| {
                self.is_wanted.push(!file.path.is_empty() && (self.wanted)(&file));
                self.list.push(file);
                self.list.len() - 1
            }) as u32
        });
        Some(Place { file, ..place })
    }
}

/// The name and place of each function that was inlined, by its entry.
type Callees = FxHashMap<UnitOffset, Option<(Arc<str>, Place)>>;

impl<'a> Context<'a> {
    pub(super) fn table(&self, skeleton: &'a Unit, wanted: Wanted<'a>) -> Option<UnitTable> {
        if !skeleton.has_code() {
            return None;
        }
        let list = lines::files(skeleton.get());
        let is_wanted: Vec<_> = list.iter().map(|file| !file.path.is_empty() && wanted(file)).collect();
        if !is_wanted.contains(&true) {
            return None;
        }
        let mut files = Files { unit: skeleton, list, is_wanted, wanted, borrowed: FxHashMap::default() };
        let sequences = skeleton.read_lines(self.module);
        let has_wanted_row = |rows: &Vec<LineRow>| rows.iter().any(|row| files.is_wanted(row.place));
        // In its main file an optimized unit may have functions whose every row is that of something inlined.
        let is_main_wanted = files.is_wanted.iter().take(2).any(|is_wanted| *is_wanted);
        let mut all_rows = sequences.linked.entries().iter().map(|(_, rows)| rows).chain(&sequences.unlinked);
        if !is_main_wanted && !all_rows.any(has_wanted_row) {
            return None;
        }

        let unit = self.with_entries(skeleton);
        files.unit = unit;
        let entries = unit.entries(self.module);
        let mut functions: Vec<_> = entries
            .procedures
            .iter()
            .map(|procedure| Function { entry: procedure.entry, ..Function::default() })
            .collect();
        let undescribed = line_table::deal_out(self.module, &sequences.linked, &entries.by_address, &mut functions);
        let mut callees = Callees::default();
        for (function, procedure) in functions.iter_mut().zip(&entries.procedures) {
            let has_own_lines = function.rows.iter().any(|row| files.is_wanted(row.place))
                || procedure.inlined.iter().any(|call| files.is_wanted(call.site));
            if has_own_lines {
                let description = self.describe(unit, procedure.offset, Some(procedure.entry));
                function.is_artificial = description.is_artificial;
                function.name =
                    description.full().unwrap_or_else(|| line_table::name_by_symbol(self.module, procedure.entry));
                function.declared = files.place(self.declared(unit, procedure.offset));
                // Only the symbol of its own code may tell a function's parameters, so its copies take the name from there.
                let callee =
                    function.declared.filter(|_| !function.is_artificial && !names::is_artificial(&function.name));
                callees.extend(
                    procedure.origin.map(|origin| (origin, callee.map(|it| (function.name.as_str().into(), it)))),
                );
            }
        }
        for (function, procedure) in functions.iter_mut().zip(&entries.procedures).filter(|it| !it.0.name.is_empty()) {
            function.inlined = self.inlined_calls(procedure, &mut files, &mut callees);
        }
        functions.extend(undescribed);
        for function in &mut functions {
            (function.is_optimized, function.compiler) = (entries.is_optimized, entries.compiler.clone());
        }
        let unlinked = self.unlinked(unit, sequences.unlinked, &mut files);
        Some(UnitTable { files: files.list, functions, unlinked, ..UnitTable::default() })
    }

    fn inlined_calls(&self, procedure: &Procedure, files: &mut Files<'a>, callees: &mut Callees) -> Vec<InlinedCall> {
        let unit = files.unit;
        let mut calls = Vec::new();
        for call in &procedure.inlined {
            let callee = callees.entry(call.origin.unwrap_or(call.offset)).or_insert_with(|| {
                let place = files.place(self.declared(unit, call.offset));
                let description = files.is_wanted(place).then(|| self.describe(unit, call.offset, None))?;
                let name = Some(description).filter(|description| !description.is_artificial)?.full()?;
                (!names::is_artificial(&name)).then(|| name.into()).zip(place)
            });
            if callee.is_some() || files.is_wanted(call.site) {
                let (callee, ranges) = (callee.clone(), call.ranges.clone());
                calls.push(InlinedCall { callee, site: call.site, entry: call.entry, ranges });
            }
        }
        calls
    }
}
