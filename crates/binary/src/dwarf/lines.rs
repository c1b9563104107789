//! A unit's line program: which files it names, and which line each address belongs to.

use std::mem;

use gimli::{AttributeValue, DebugLineOffset, LineProgramHeader, SectionId, UnitRef};
use rustc_hash::FxHashSet;

use super::{Reader, Sections};
use crate::gaps::Gaps;
use crate::image::Layout;
use crate::line_table::{Lines, Wanted};
use crate::{LineRow, Place, paths};

pub fn read(unit: UnitRef<Reader>, layout: &Layout) -> gimli::Result<Lines> {
    let Some(program) = unit.line_program.clone() else { return Ok(Lines::default()) };
    let mut sequences = Vec::new();
    let mut rows = Vec::new();
    let mut start = None;
    let mut program = program.rows();
    while let Some((_, row)) = program.next_row()? {
        let first = *start.get_or_insert(row.address());
        if row.end_sequence() {
            let mut rows: Vec<LineRow> = mem::take(&mut rows);
            if let Some(range) = layout.live_code(first, row.address()) {
                rows.truncate(rows.partition_point(|row| row.rva < range.end));
                sequences.push((range, rows));
            }
            start = None;
        } else if let Some(rva) = layout.rva(row.address()) {
            let place = place(row.file_index(), row.line().map_or(0, u64::from));
            rows.push(LineRow { rva, place, is_statement: row.is_stmt() });
        }
    }
    Ok(sequences.into_iter().collect())
}

/// Line 0 marks code that belongs to no line.
pub fn place(file: u64, line: u64) -> Option<Place> {
    Some(Place { file: file.try_into().ok()?, line: line.try_into().ok().filter(|&line| line > 0)? })
}

pub fn path(unit: UnitRef<Reader>, file: u32) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    join(header, file.into(), unit.comp_dir, |value| unit.attr_string(value).ok())
}

/// By index, with an empty path for one that is unused or unreadable.
pub fn paths(unit: UnitRef<Reader>) -> Vec<String> {
    // Before version 5 the files count from 1.
    let count = unit.line_program.as_ref().map_or(0, |program| program.header().file_names().len() + 1);
    (0..count as u32).map(|file| path(unit, file).unwrap_or_default()).collect()
}

fn join(
    header: &LineProgramHeader<Reader>,
    file: u64,
    compilation_folder: Option<Reader>,
    string: impl Fn(AttributeValue<Reader>) -> Option<Reader>,
) -> Option<String> {
    let file = header.file(file)?;
    let base = compilation_folder.or_else(|| string(header.directory(0)?));
    let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(&string);
    let parts = [base, folder, Some(string(file.path_name())?)];
    let parts = parts.map(|part| part.map(|part| part.to_string_lossy()).unwrap_or_default());
    Some(paths::join(&parts.each_ref().map(|part| &**part)))
}

/// Whether the line programs alone show that no file is wanted, which spares inflating the far larger rest. They can
/// from version 5 on.
pub fn rules_out(sections: &Sections, gaps: &Gaps, wanted: Wanted) -> bool {
    let section = sections.get(SectionId::DebugLine, gaps);
    let strings = gimli::DebugLineStr::from(sections.get(SectionId::DebugLineStr, gaps));
    let string = |value| match value {
        AttributeValue::String(string) => Some(string),
        AttributeValue::DebugLineStrRef(offset) => strings.get_str(offset).ok(),
        _ => None,
    };
    let mut unwanted = FxHashSet::default();
    let mut offset = 0;
    while offset < section.len() {
        let Ok(program) = gimli::DebugLine::from(section).program(DebugLineOffset(offset), 8, None, None) else {
            return false;
        };
        let header = program.header();
        for file in 0..header.file_names().len() as u64 {
            match join(header, file, None, string) {
                Some(path) if header.version() >= 5 && (unwanted.contains(&path) || !wanted(&path)) => {
                    unwanted.insert(path)
                }
                _ => return false,
            };
        }
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
    }
    true
}
