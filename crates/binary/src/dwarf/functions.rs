//! Deals a unit's line rows out to its functions.

use std::ops::Range;

use tapline_core::Rva;

use super::units::Unit;
use super::{Context, lines};
use crate::line_table::{self, UnitTable, Wanted};
use crate::{Function, LineRow, names, ranges};

impl<'a> Context<'a> {
    pub(super) fn table(&self, skeleton: &'a Unit, wanted: Wanted) -> Option<UnitTable> {
        // Units of types and those that `dwz` shares out borrow another unit's line program.
        let tag = skeleton.get().entry(skeleton.get().header.root_offset()).ok()?.tag();
        if matches!(tag, gimli::DW_TAG_partial_unit | gimli::DW_TAG_type_unit) {
            return None;
        }
        let files = lines::paths(skeleton.get());
        let is_wanted: Vec<_> = files.iter().map(|path| !path.is_empty() && wanted(path)).collect();
        if !is_wanted.contains(&true) {
            return None;
        }
        let is_wanted = |row: &LineRow| row.place.is_some_and(|(file, _)| is_wanted.get(file as usize) == Some(&true));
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
        let mut undescribed = Vec::new();
        let mut done = Rva(0);
        for (sequence, rows) in lines.entries() {
            // A second sequence for the same code is that of a folded function, and must not mix with the first.
            let is_repeat = sequence.start < done;
            let mut described = Vec::new();
            for (range, index) in entries.by_address.overlapping(sequence.clone()).filter(|_| !is_repeat) {
                let range = range.start.max(sequence.start)..range.end.min(sequence.end);
                // Aliases in assembly share their code.
                if described.last().is_none_or(|last: &Range<Rva>| last.end <= range.start) {
                    add_code(&mut functions[*index], range.clone(), rows);
                    described.push(range);
                }
            }
            for hole in ranges::holes(sequence.clone(), described.into_iter()) {
                undescribed.extend(self.functions_by_symbols(hole, sequence.start, rows));
            }
            done = done.max(sequence.end);
        }

        for (function, procedure) in functions.iter_mut().zip(&entries.procedures) {
            if function.rows.iter().any(is_wanted) {
                let description = self.describe(unit, procedure.offset, Some(procedure.entry));
                function.is_artificial = description.is_artificial;
                function.name = description.full().unwrap_or_else(|| self.name_by_symbol(procedure.entry));
            }
        }
        functions.retain(|function| function.ranges.iter().any(|range| range.contains(&function.entry)));
        functions.append(&mut undescribed);
        for function in &mut functions {
            function.is_optimized = entries.is_optimized;
            line_table::finish(function);
        }
        Some(UnitTable { files, functions, folded: Vec::new() })
    }

    /// For code that has lines but no entry, as assembly has.
    fn functions_by_symbols(&self, hole: Range<Rva>, sequence_start: Rva, rows: &[LineRow]) -> Vec<Function> {
        let rows_inside = &rows[rows.partition_point(|row| row.rva < hole.start)..];
        if rows_inside.first().is_none_or(|row| row.rva >= hole.end) {
            return Vec::new();
        }
        let symbols = self.module.symbols().starting_in(hole.clone());
        let mut starts: Vec<_> = symbols.iter().map(|symbol| symbol.rva).collect();
        starts.extend(self.module.extents().overlapping(hole.clone()).map(|(range, _)| range.start));
        // Otherwise the hole starts with the padding after a function.
        starts.push(sequence_start);
        // A label on data has no row.
        starts.retain(|start| hole.contains(start) && rows_inside.binary_search_by_key(start, |row| row.rva).is_ok());
        starts.sort_unstable();
        starts.dedup();
        let ends = starts.iter().skip(1).chain([&hole.end]);
        let function = |(&entry, &next): (&Rva, &Rva)| {
            let size = self.module.symbols().at(entry).map_or(0, |symbol| symbol.size);
            let mut function = Function { name: self.name_by_symbol(entry), entry, ..Function::default() };
            add_code(&mut function, entry..if size > 0 { next.min(entry + size) } else { next }, rows);
            function
        };
        starts.iter().zip(ends).map(function).collect()
    }

    fn name_by_symbol(&self, entry: Rva) -> String {
        self.module.symbols().at(entry).map_or_else(|| entry.to_string(), |symbol| names::full_name(symbol.name))
    }
}

fn add_code(function: &mut Function, range: Range<Rva>, rows: &[LineRow]) {
    let (before, rest) = rows.split_at(rows.partition_point(|row| row.rva < range.start));
    let mut own = &rest[..rest.partition_point(|row| row.rva < range.end)];
    // GCC ends a function with a row of no length, which lands on the start of the next.
    while let [first, second, ..] = own
        && second.rva == range.start
        && !first.is_statement
    {
        own = &own[1..];
    }
    // Two functions on one line may share a row.
    if own.first().is_none_or(|first| first.rva > range.start) {
        function.rows.extend(before.last().map(|row| LineRow { rva: range.start, ..*row }));
    }
    function.rows.extend_from_slice(own);
    function.ranges.push(range);
}
