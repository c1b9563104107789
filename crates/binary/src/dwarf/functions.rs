//! A unit's functions with their lines.

use super::units::Unit;
use super::{Context, lines};
use crate::line_table::{self, UnitTable, Wanted};
use crate::{Function, LineRow};

impl<'a> Context<'a> {
    pub(super) fn table(&self, skeleton: &'a Unit, wanted: Wanted) -> Option<UnitTable> {
        if !skeleton.has_code() {
            return None;
        }
        let files = lines::paths(skeleton.get());
        let is_wanted: Vec<_> = files.iter().map(|path| !path.is_empty() && wanted(path)).collect();
        if !is_wanted.contains(&true) {
            return None;
        }
        let is_wanted =
            |row: &LineRow| row.place.is_some_and(|place| is_wanted.get(place.file as usize) == Some(&true));
        let lines = skeleton.read_lines(self.module);
        if !lines.entries().iter().any(|(_, rows)| rows.iter().any(is_wanted)) {
            return None;
        }

        let unit = self.with_entries(skeleton);
        let entries = unit.entries(self.module);
        let mut functions: Vec<_> = entries
            .procedures
            .iter()
            .map(|procedure| Function { entry: procedure.entry, ..Function::default() })
            .collect();
        let undescribed = line_table::deal_out(self.module, &lines, &entries.by_address, &mut functions);
        for (function, procedure) in functions.iter_mut().zip(&entries.procedures) {
            if function.rows.iter().any(is_wanted) {
                let description = self.describe(unit, procedure.offset, Some(procedure.entry));
                function.is_artificial = description.is_artificial;
                function.name =
                    description.full().unwrap_or_else(|| line_table::name_by_symbol(self.module, procedure.entry));
            }
        }
        functions.extend(undescribed);
        functions.iter_mut().for_each(|function| function.is_optimized = entries.is_optimized);
        Some(UnitTable::new(files, functions, Vec::new()))
    }
}
