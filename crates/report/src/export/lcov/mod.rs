//! LCOV's tracefile, in the form that both lcov 1 and lcov 2 read.
//!
//! lcov 2 refuses a file whose lines, functions and branches seem to contradict each other. It judges by the line, so
//! sound results fail too, as when a lambda that never ran shares a line with code that did. The submodules place
//! branches and functions so that it finds no fault, and the totals stay as they are.

mod branches;
mod functions;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::path::Path;

use tapline_core::text::printable;
use tapline_model::{CoveredFile, Ratio};

use crate::root::Root;

/// Whether each line ran.
type Lines = BTreeMap<u32, bool>;

pub fn write(files: &[CoveredFile], root: &Root) -> Vec<u8> {
    let mut out: String = caveats(files, root).iter().map(|caveat| format!("#{}\n", printable(caveat))).collect();
    for file in part_by_presence(files).0 {
        record(&mut out, file, root).expect("writing to memory cannot fail");
    }
    out.into_bytes()
}

/// Each reason why the export's totals differ from the result's.
pub fn caveats(files: &[CoveredFile], root: &Root) -> Vec<String> {
    let (present, absent) = part_by_presence(files);
    let left_out =
        |file: &&CoveredFile| format!("{} does not exist, so the LCOV export leaves it out", root.shorten(&file.path));
    let padded = |file: &&CoveredFile| {
        let (line, path) = (branches::place(file).padded?, root.shorten(&file.path));
        Some(format!(
            "the LCOV export adds a taken way to line {line} of {path}, since lcov 2 refuses a line that ran without \
            taking any"
        ))
    };
    absent.iter().map(left_out).chain(present.iter().filter_map(padded)).collect()
}

/// Returns the files to write, and those that genhtml would stop at because they have never been found.
fn part_by_presence(files: &[CoveredFile]) -> (Vec<&CoveredFile>, Vec<&CoveredFile>) {
    let is_present = |file: &&CoveredFile| file.checksum.is_some() || Path::new(&file.path).exists();
    match files.iter().filter(|file| file.has_lines()).partition::<Vec<_>, _>(is_present) {
        // With no source at all on this machine, the export is for a reader that has them elsewhere.
        (present, absent) if present.is_empty() => (absent, present),
        parts => parts,
    }
}

fn record(out: &mut String, file: &CoveredFile, root: &Root) -> fmt::Result {
    let branches::Placed { lines, blocks, .. } = branches::place(file);
    writeln!(out, "TN:\nSF:{}", printable(&root.portable(&file.path)))?;

    let functions = functions::place(file, &lines);
    for function in &functions {
        writeln!(out, "FN:{},{}", function.line, function.name)?;
    }
    for function in &functions {
        writeln!(out, "FNDA:{},{}", u8::from(function.hit), function.name)?;
    }
    let Ratio { covered, total } = functions.iter().map(|function| function.hit).collect();
    writeln!(out, "FNF:{total}\nFNH:{covered}")?;

    for (line, blocks) in &blocks {
        for (block, ways) in blocks.iter().enumerate() {
            for (number, &taken) in ways.iter().enumerate() {
                let count = match taken {
                    true => "1",
                    false if lines[line] => "0",
                    false => "-",
                };
                writeln!(out, "BRDA:{line},{block},{number},{count}")?;
            }
        }
    }
    let Ratio { covered, total } = blocks.values().flatten().flatten().copied().collect();
    writeln!(out, "BRF:{total}\nBRH:{covered}")?;

    for (line, &hit) in &lines {
        writeln!(out, "DA:{line},{}", u8::from(hit))?;
    }
    let Ratio { covered, total } = lines.values().copied().collect();
    writeln!(out, "LF:{total}\nLH:{covered}\nend_of_record")
}

/// Of two that are as near to `line`, the earlier. `lines` ascends.
fn nearest(lines: &[u32], line: u32) -> Option<u32> {
    let after = lines.partition_point(|&other| other < line);
    lines[after.saturating_sub(1)..].iter().take(2).copied().min_by_key(|other| other.abs_diff(line))
}
