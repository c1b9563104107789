//! Unites what each compilation unit says into one [`LineTable`].

mod rows;

use rustc_hash::{FxHashMap, FxHashSet};
use tapline_core::{GapKind, Rva};

pub use self::rows::{Lines, deal_out, name_by_symbol, place_at};
use crate::module::Module;
use crate::{Function, LineTable, Place, exceptions, names, paths};

pub type Wanted<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// The functions of one unit. Their rows count in its own `files`, and have places in unwanted files too.
pub struct UnitTable {
    files: Vec<String>,
    functions: Vec<Function>,
    /// Entries at which the linker is known to have put other functions as well.
    folded: FxHashSet<Rva>,
}

impl UnitTable {
    pub fn new(files: Vec<String>, mut functions: Vec<Function>, folded: Vec<Rva>) -> UnitTable {
        functions.retain(|function| function.ranges.iter().any(|range| range.contains(&function.entry)));
        for function in &mut functions {
            function.is_artificial |= names::is_artificial(&function.name);
            function.ranges.sort_by_key(|range| range.start);
            function.rows.sort_by_key(|row| row.rva);
        }
        UnitTable { files, functions, folded: folded.into_iter().collect() }
    }
}

/// A function with its places in the files of the whole table.
struct Candidate {
    function: Function,
    /// The file name and line that it starts at. The folder may be spelled differently from unit to unit.
    source: Option<(String, u32)>,
    is_wanted: bool,
    is_folded: bool,
}

pub fn build(module: &Module, wanted: Wanted) -> LineTable {
    let mut units = module.pdb().map(|pdb| pdb.tables(module, wanted)).unwrap_or_default();
    units.extend(module.dwarf().map(|dwarf| dwarf.tables(module, wanted)).unwrap_or_default());

    let mut files = Vec::new();
    let mut indices = FxHashMap::default();
    let mut candidates = Vec::new();
    for UnitTable { files: own, functions, folded } in units {
        // Most files of a unit hold only declarations, so they are numbered when a row turns up.
        let mut known = vec![None; own.len()];
        let mut index = |file: u32| {
            *known.get_mut(file as usize)?.get_or_insert_with(|| {
                let path = &own[file as usize];
                *indices.entry(path.clone()).or_insert_with(|| {
                    (!path.is_empty() && wanted(path)).then(|| {
                        files.push(path.clone());
                        files.len() as u32 - 1
                    })
                })
            })
        };
        for mut function in functions {
            let first = function.rows.iter().filter(|row| row.rva >= function.entry).find_map(|row| row.place);
            let source = first
                .and_then(|Place { file, line }| Some((paths::file_name(own.get(file as usize)?).to_owned(), line)));
            for row in &mut function.rows {
                row.place = row.place.and_then(|Place { file, line }| Some(Place { file: index(file)?, line }));
            }
            let is_wanted = function.rows.iter().any(|row| row.place.is_some());
            candidates.push(Candidate { is_folded: folded.contains(&function.entry), function, source, is_wanted });
        }
    }

    let mut functions = without_duplicates(module, candidates);
    if !functions.is_empty() {
        let pads = exceptions::landing_pads(module, &functions);
        functions.iter_mut().zip(pads).for_each(|(function, pads)| function.landing_pads = pads);
    }
    LineTable { files, functions }
}

/// Several units describe one address when each had a copy of an inline function, or when the linker folded functions
/// with equal code. The linker keeps the first copy, and so does this.
fn without_duplicates(module: &Module, mut candidates: Vec<Candidate>) -> Vec<Function> {
    candidates.sort_by_key(|candidate| candidate.function.entry);
    let mut functions = Vec::new();
    let mut folded = Vec::new();
    for group in candidates.chunk_by_mut(|a, b| a.function.entry == b.function.entry) {
        let Some(kept) = group.iter().position(|candidate| candidate.is_wanted) else { continue };
        let differs = |other: &Candidate| other.source.is_some() && other.source != group[kept].source;
        if group.iter().any(|other| other.is_folded || differs(other)) {
            folded.push(std::mem::take(&mut group[kept].function.name));
        } else {
            functions.push(std::mem::take(&mut group[kept].function));
        }
    }
    if let Some(example) = folded.first() {
        let others = match folded.len() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        module.gaps.add(
            GapKind::UnmeasuredCode,
            format!("the linker folded {example}{others} with other functions of equal code, so their lines are not measured"),
            "link with --icf=none or /OPT:NOICF",
        );
    }
    functions
}
