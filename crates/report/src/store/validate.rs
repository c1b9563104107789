//! What reports rely on in a result, checked once when it is loaded.

use std::hash::Hasher;
use std::path::Path;

use tapline_core::text::printable;
use twox_hash::XxHash64;

use super::limits;
use crate::model::{CoveredFile, Frame, Report, Run};
use crate::{Error, Result};

/// Fills in what a file with only the required fields lacks.
pub fn complete(report: &mut Report, path: &Path) {
    if report.runs.is_empty() {
        report.runs.push(Run { command: vec![path.display().to_string()], ..Run::default() });
    }
    for site in report.leaks.iter_mut().flat_map(|leaks| &mut leaks.sites).filter(|site| site.stack_id.is_empty()) {
        let mut hasher = XxHash64::with_seed(0);
        for Frame { function, file, line, module, offset, .. } in site.frames.iter().map(AsRef::as_ref) {
            hasher.write(format!("{:?}", (function, file, line, module, offset)).as_bytes());
        }
        site.stack_id = format!("{:016x}", hasher.finish());
    }
}

pub fn check(report: &Report, path: &Path) -> Result<()> {
    let damaged = |problem| Err(Error::Damaged { path: path.to_owned(), problem });
    if let Some(run) = run_indexes(report).find(|&run| run >= report.runs.len()) {
        return damaged(format!("it refers to run {run}, which it does not list"));
    }
    let modules = report.coverage.iter().flat_map(|coverage| &coverage.modules);
    if let Some(file) = modules.flat_map(|module| &module.files).find(|file| !has_sound_lines(file)) {
        return damaged(format!("the lines of {} are out of order, or both hit and missed", printable(&file.path)));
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
    in_leaks.chain(report.history.moments.iter().map(|moment| moment.run))
}

fn has_sound_lines(file: &CoveredFile) -> bool {
    let ascends = |lines: &[u32]| lines.is_sorted_by(|a, b| a < b);
    ascends(&file.hit) && ascends(&file.missed) && file.missed.iter().all(|line| file.hit.binary_search(line).is_err())
}
