//! Functions that have lines but no address: those that the linker discarded, and all those of an object file.
//!
//! Their entries and their rows all claim address 0, so they are matched by line and by size.

use gimli::UnitOffset;

use super::Context;
use super::functions::Files;
use super::units::Unit;
use crate::{FunctionLines, LineRow, Place};

impl<'a> Context<'a> {
    pub(super) fn unlinked(
        &self,
        unit: &'a Unit,
        sequences: Vec<Vec<LineRow>>,
        files: &mut Files,
    ) -> Vec<FunctionLines> {
        if !sequences.iter().flatten().any(|row| files.is_wanted(row.place)) {
            return Vec::new();
        }
        let entries = unit.entries(self.module).unlinked.iter();
        let mut declared: Vec<(Place, UnitOffset, Option<u64>)> = entries
            .filter_map(|&(offset, size)| Some((files.place(self.declared(unit, offset))?, offset, size)))
            .collect();
        declared.sort_by_key(|&(place, ..)| (place.file, place.line));

        let mut functions = Vec::new();
        for sequence in &sequences {
            // A section holds several functions unless it was compiled with `-ffunction-sections`.
            let mut rows = &sequence[..];
            while let Some(first) = rows.first() {
                let owner = first.place.and_then(|start| {
                    let above = declared.partition_point(|&(it, ..)| (it.file, it.line) <= (start.file, start.line));
                    declared[..above].last().filter(|owner| owner.0.file == start.file)
                });
                let size = owner.map_or(Some(1), |owner| owner.2).unwrap_or(u64::MAX).max(1);
                let (own, rest) = rows.split_at(rows.partition_point(|row| u64::from(row.rva - first.rva) < size));
                rows = rest;
                let Some(&(place, offset, _)) = owner.filter(|owner| files.is_wanted(Some(owner.0))) else { continue };
                let description = Some(self.describe(unit, offset, None)).filter(|it| !it.is_artificial);
                functions.extend(description.and_then(|it| it.full()).map(|name| FunctionLines::new(name, place, own)));
            }
        }
        functions
    }
}
