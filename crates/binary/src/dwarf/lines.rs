//! A unit's line program: which files it names, and which line each address belongs to.

use std::mem;

use gimli::{AttributeValue, DebugLineOffset, LineProgramHeader, SectionId, UnitRef};
use rustc_hash::FxHashSet;
use tapline_core::Rva;

use super::{Reader, Sections};
use crate::gaps::Gaps;
use crate::image::Layout;
use crate::line_table::{Lines, Wanted};
use crate::{Checksum, LineRow, Place, SourceFile, paths, system};

#[derive(Default)]
pub struct Sequences {
    pub linked: Lines,
    /// The rows of each run of code that is not in the image. Their addresses count from its start.
    pub unlinked: Vec<Vec<LineRow>>,
}

pub fn read(unit: UnitRef<Reader>, layout: &Layout) -> gimli::Result<Sequences> {
    let Some(program) = unit.line_program.clone() else { return Ok(Sequences::default()) };
    let (mut linked, mut unlinked) = (Vec::new(), Vec::new());
    let mut rows = Vec::new();
    let mut start = None;
    let mut program = program.rows();
    while let Some((_, row)) = program.next_row()? {
        let first = *start.get_or_insert(row.address());
        if row.end_sequence() {
            let mut rows: Vec<LineRow> = mem::take(&mut rows);
            if let Some(range) = layout.live_code(first, row.address()) {
                rows.truncate(rows.partition_point(|row| row.rva.0 < range.end - range.start));
                rows.iter_mut().for_each(|row| row.rva = range.start + row.rva.0);
                linked.push((range, rows));
            } else {
                unlinked.push(rows);
            }
            start = None;
        } else if let Ok(offset) = row.address().wrapping_sub(first).try_into() {
            let place = place(row.file_index(), row.line().map_or(0, u64::from));
            rows.push(LineRow { rva: Rva(offset), place, is_statement: row.is_stmt() });
        }
    }
    Ok(Sequences { linked: linked.into_iter().collect(), unlinked })
}

/// Line 0 marks code that belongs to no line.
pub fn place(file: u64, line: u64) -> Option<Place> {
    Some(Place { file: file.try_into().ok()?, line: line.try_into().ok().filter(|&line| line > 0)? })
}

pub fn file(unit: UnitRef<Reader>, index: u32) -> Option<SourceFile> {
    let header = unit.line_program.as_ref()?.header();
    describe(header, index.into(), unit.comp_dir, |value| unit.attr_string(value).ok())
}

/// By index, with an empty path for one that is unused or unreadable.
pub fn files(unit: UnitRef<Reader>) -> Vec<SourceFile> {
    // Before version 5 the files count from 1.
    let count = unit.line_program.as_ref().map_or(0, |program| program.header().file_names().len() + 1);
    (0..count as u32).map(|index| file(unit, index).unwrap_or_default()).collect()
}

fn describe(
    header: &LineProgramHeader<Reader>,
    file: u64,
    compilation_folder: Option<Reader>,
    string: impl Fn(AttributeValue<Reader>) -> Option<Reader>,
) -> Option<SourceFile> {
    let file = header.file(file)?;
    let base = compilation_folder.or_else(|| string(header.directory(0)?));
    let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(&string);
    let parts = [base, folder, Some(string(file.path_name())?)];
    let parts = parts.map(|part| part.map(|part| part.to_string_lossy()).unwrap_or_default());
    let parts = parts.each_ref().map(|part| &**part);
    let path = paths::join(&parts);
    let is_relative = !paths::is_absolute(&path);
    Some(SourceFile {
        path,
        bare_path: is_relative.then(|| paths::join(&parts[1..])),
        may_be_glibc: is_relative && system::is_glibc_folder(&paths::join(&parts[..1])),
        checksum: (header.file_has_md5() && *file.md5() != [0; 16]).then(|| Checksum::Md5(*file.md5())),
    })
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
            match describe(header, file, None, string) {
                Some(file) if header.version() >= 5 && (unwanted.contains(&file) || !wanted(&file)) => {
                    unwanted.insert(file)
                }
                _ => return false,
            };
        }
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
    }
    true
}
