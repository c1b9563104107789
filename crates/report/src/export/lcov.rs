//! LCOV's tracefile, in the form that both lcov 1 and lcov 2 read.

use std::fmt::{self, Write};

use rustc_hash::FxHashSet;
use tapline_core::text::printable;

use crate::model::{CoveredFile, CoveredFunction};
use crate::root::Root;

pub fn write(files: &[CoveredFile], root: &Root) -> Vec<u8> {
    let mut out = String::new();
    for file in files.iter().filter(|file| file.totals().lines.total > 0) {
        record(&mut out, file, root).expect("writing to memory cannot fail");
    }
    out.into_bytes()
}

fn record(out: &mut String, file: &CoveredFile, root: &Root) -> fmt::Result {
    let totals = file.totals();
    writeln!(out, "TN:\nSF:{}", printable(&root.portable(&file.path)))?;

    let names = unique_names(&file.functions);
    for (function, name) in file.functions.iter().zip(&names) {
        writeln!(out, "FN:{},{name}", function.line)?;
    }
    for (function, name) in file.functions.iter().zip(&names) {
        writeln!(out, "FNDA:{},{name}", u8::from(function.hit))?;
    }
    writeln!(out, "FNF:{}\nFNH:{}", totals.functions.total, totals.functions.covered)?;

    for branch in &file.branches {
        let never_reached = file.missed.binary_search(&branch.line).is_ok();
        for (number, taken) in branch.ways.iter().filter_map(|way| way.taken()).enumerate() {
            let count = match taken {
                true => "1",
                false if never_reached => "-",
                false => "0",
            };
            writeln!(out, "BRDA:{},{},{number},{count}", branch.line, branch.index)?;
        }
    }
    writeln!(out, "BRF:{}\nBRH:{}", totals.branches.total, totals.branches.covered)?;

    for (line, hit) in file.lines() {
        writeln!(out, "DA:{line},{}", u8::from(hit))?;
    }
    writeln!(out, "LF:{}\nLH:{}\nend_of_record", totals.lines.total, totals.lines.covered)
}

/// Readers know a function by its name alone, and many end the name at a comma, which demangled names are full of.
fn unique_names(functions: &[CoveredFunction]) -> Vec<String> {
    let mut used = FxHashSet::default();
    let unique = |function: &CoveredFunction| {
        let name = printable(&function.name).replace(',', ";");
        if used.insert(name.clone()) { name } else { format!("{name} (line {})", function.line) }
    };
    functions.iter().map(unique).collect()
}
