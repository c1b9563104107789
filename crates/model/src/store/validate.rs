//! What reports rely on in a result, checked once when it is loaded.

use std::hash::Hasher;
use std::path::Path;

use tapline_core::text::printable;
use twox_hash::XxHash64;

use super::limits;
use crate::{CoveredFile, Frame, Report, Run};
use crate::{Error, Result};

/// Fills in what a file with only the required fields lacks.
pub fn complete(report: &mut Report, path: &Path) -> Result<()> {
    if report.runs.is_empty() {
        report.runs.push(Run { command: vec![path.display().to_string()], ..Run::default() });
    }
    let without_id = report.leaks.iter().flat_map(|leaks| &leaks.sites).filter(|site| site.stack_id.is_empty());
    let texts =
        without_id.flat_map(|site| &site.frames).flat_map(|frame| [&frame.function, &frame.file, &frame.module]);
    limits::check_text_to_hash(path, texts.flatten().map(|text| text.len() as u64).sum())?;
    for site in report.leaks.iter_mut().flat_map(|leaks| &mut leaks.sites).filter(|site| site.stack_id.is_empty()) {
        let mut hasher = XxHash64::with_seed(0);
        for Frame { function, file, line, module, offset, .. } in site.frames.iter().map(AsRef::as_ref) {
            hasher.write(format!("{:?}", (function, file, line, module, offset)).as_bytes());
        }
        site.stack_id = format!("{:016x}", hasher.finish());
    }
    Ok(())
}

pub fn check(report: &Report, path: &Path) -> Result<()> {
    let damaged = |problem| Err(Error::Damaged { path: path.to_owned(), problem });
    if let Some(run) = run_indexes(report).find(|&run| run >= report.runs.len()) {
        return damaged(format!("it refers to run {run}, which it does not list"));
    }
    let modules = report.coverage.iter().flat_map(|coverage| &coverage.modules);
    for file in modules.flat_map(|module| &module.files) {
        if let Some(fault) = fault_in(file) {
            return damaged(format!("in {}, {fault}", printable(&file.path)));
        }
    }
    let of_sites = report.leaks.iter().flat_map(|leaks| &leaks.sites).map(|site| site.frames.len());
    let of_history = report.history.stacks.values().map(|stack| stack.frames.len());
    limits::check_depth(path, of_sites.chain(of_history).max().unwrap_or(0))
}

fn run_indexes(report: &Report) -> impl Iterator<Item = usize> {
    let in_leaks = report.leaks.iter().flat_map(|leaks| {
        (leaks.sites.iter().map(|site| site.run))
            .chain(leaks.processes.iter().map(|process| process.run))
            .chain(leaks.modules.iter().map(|module| module.run))
            .chain(leaks.suppressed.iter().map(|suppressed| suppressed.run))
    });
    in_leaks
        .chain(report.memory.iter().map(|process| process.run))
        .chain(report.history.moments.iter().map(|moment| moment.run))
}

fn fault_in(file: &CoveredFile) -> Option<&'static str> {
    let CoveredFile { hit, missed, optimized_out, functions, branches, .. } = file;
    let overlap = |some: &[u32], others: &[u32]| some.iter().any(|line| others.binary_search(line).is_ok());
    if ![hit, missed, optimized_out].iter().all(|lines| lines.is_sorted_by(|a, b| a < b)) {
        Some("the lines are out of order")
    } else if overlap(missed, hit) {
        Some("a line is both hit and missed")
    } else if overlap(optimized_out, hit) || overlap(optimized_out, missed) {
        Some("a line is both measured and optimized out")
    } else if functions.iter().any(|function| function.end_line.is_some_and(|end| end < function.line)) {
        Some("a function ends before it starts")
    } else if branches.iter().any(|branch| ![0, branch.ways.len()].contains(&branch.leads_to.len())) {
        Some("a branch does not lead to as many lines as it has ways")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{checked_file, covering};

    #[test]
    fn a_file_that_contradicts_itself_is_refused() {
        let outcome = |change: fn(&mut CoveredFile)| {
            let mut file = checked_file();
            change(&mut file);
            check(&covering("/app", vec![file]), Path::new("result.json")).map_err(|error| error.to_string())
        };
        outcome(|file| (file.optimized_out, file.branches[0].leads_to) = (vec![7, 8], vec![5, 0])).unwrap();
        let refuses = |change, fault: &str| assert!(outcome(change).unwrap_err().contains(fault), "{fault}");
        refuses(|file| file.optimized_out = vec![8, 7], "in /project/src/app.c, the lines are out of order");
        refuses(|file| file.optimized_out = vec![3], "both measured and optimized out");
        refuses(|file| file.optimized_out = vec![6], "both measured and optimized out");
        refuses(|file| file.functions[0].end_line = Some(2), "ends before it starts");
        refuses(|file| file.branches[0].leads_to = vec![5], "as many lines as it has ways");
    }
}
