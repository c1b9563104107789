//! The functions of an object file for Windows. Its `.debug$S` sections hold the records that go into a PDB.

use object::{Bytes, Object, ObjectKind, ObjectSection};
use tapline_core::Rva;

use super::lines::{self, LINES, Sources};
use super::object::PROCEDURES;
use super::records;
use crate::fields::Fields;
use crate::image::ObjectFile;
use crate::line_table::UnitTable;
use crate::{FunctionLines, names};

const SYMBOLS: u32 = 0xF1;
const STRINGS: u32 = 0xF3;
/// The size of the fields before the name in the record of a procedure.
const NAME_OFFSET: usize = 35;

pub fn table_of_object(file: &ObjectFile) -> Option<UnitTable> {
    let sections = file.sections().filter(|it| file.kind() == ObjectKind::Relocatable && it.name() == Ok(".debug$S"));
    // Each starts with a signature.
    let sections: Vec<Bytes> = sections.filter_map(|section| Some(Bytes(section.data().ok()?.get(4..)?))).collect();
    let subsections = || sections.iter().flat_map(|&section| lines::subsections(section).flatten());
    let (_, strings) = subsections().find(|(kind, _)| *kind == STRINGS)?;
    let files =
        sections.iter().find_map(|&section| lines::files(strings, section).filter(|files| !files.is_empty()))?;
    let sources = Sources::of(files);

    // The lines of a function follow its symbols.
    let (mut name, mut unlinked) = (None, Vec::new());
    for (kind, mut body) in subsections() {
        if kind == SYMBOLS {
            let procedure = records(body).filter(|(kind, _)| PROCEDURES.contains(kind)).last();
            name = procedure.and_then(|(_, fields)| fields.read_string_at(NAME_OFFSET).ok()).or(name);
        } else if kind == LINES
            && let Some(name) = name.take()
        {
            let [_offset, _section_and_flags, size] = body.u32s()?;
            let rows = sources.rows(Rva(0)..Rva(size), body)?;
            let name = names::in_common_style(&String::from_utf8_lossy(name));
            unlinked.extend(rows.iter().find_map(|row| row.place).map(|start| FunctionLines::new(name, start, &rows)));
        }
    }
    Some(UnitTable { files: sources.files, unlinked, ..UnitTable::default() })
}
