//! `tapline report`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use tapline_binary::Library;
use tapline_core::{Gap, GapKind};
use tapline_report::model::Report;
use tapline_report::{Output, map_paths, merge};

use super::reports::{judge_coverage, show_summary};
use crate::args::ReportOptions;
use crate::exit;
use crate::terminal::with_progress;

pub fn execute(options: ReportOptions) -> Result<i32> {
    let reports = options.output.reports()?;
    let mut results = load_all(&options.files)?;
    let library = Library::new(options.symbols.search());
    with_progress("resolving symbols", || results.iter_mut().for_each(|result| resolve(result, &library)));
    map_paths(&mut results, &options.paths.mappings()?);
    let report = with_progress("merging", || merge(results));
    let fail_under = options.threshold.fail_under;
    if fail_under.is_some() && report.coverage.is_none() {
        bail!("--fail-under needs coverage, and these results hold none; make some with `tapline cover`");
    }

    let written = reports.write(&Output::open(&reports.folder, &reports.exports)?, &report);
    show_summary(&report);
    let verdict = judge_coverage(&report, fail_under);
    Ok(if written.tell() { verdict } else { exit::OWN_FAILURE })
}

/// Names the frames that were recorded without symbols, and withdraws the gaps which that closes.
fn resolve(result: &mut Report, library: &Library) {
    let Some(leaks) = &mut result.leaks else { return };
    let new_gaps = tapline_leaks::resolve(leaks, library);
    // Lines that were not measured stay unmeasured.
    if result.coverage.is_none() {
        let frames = leaks.sites.iter().flat_map(|site| &site.frames).filter(|frame| frame.line.is_some());
        let resolved: BTreeSet<&String> = frames.filter_map(|frame| frame.module.as_ref()).collect();
        result.gaps.retain(|gap| gap.kind != GapKind::NoDebugInfo || !resolved.contains(&gap.subject));
    }
    let is_known = |gap: &Gap| result.gaps.iter().any(|known| (known.kind, &known.subject) == (gap.kind, &gap.subject));
    let new_gaps: Vec<Gap> = new_gaps.into_iter().filter(|gap| !is_known(gap)).collect();
    result.gaps.extend(new_gaps);
}

/// A folder stands for the `result.json` in it.
pub fn load_all(paths: &[PathBuf]) -> Result<Vec<Report>> {
    let file = |path: &PathBuf| if path.is_dir() { path.join("result.json") } else { path.clone() };
    Ok(with_progress("reading results", || tapline_report::load_all(&Vec::from_iter(paths.iter().map(file))))?)
}
