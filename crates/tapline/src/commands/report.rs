//! `tapline report`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tapline_binary::Library;
use tapline_core::{Gap, GapKind};
use tapline_report::model::Report;
use tapline_report::{Output, Part, map_paths, merge};

use super::reports::{judge_coverage, show_summary};
use crate::args::ReportOptions;
use crate::exit;
use crate::terminal::with_progress;

pub fn execute(options: ReportOptions) -> Result<i32> {
    let mut reports = options.output.reports()?;
    let mut results = load_all(&options.files)?;
    let are_snapshots = results.iter().flat_map(|result| &result.runs).all(|run| run.snapshot.is_some());
    let library = Library::new(options.symbols.search());
    with_progress("resolving symbols", || results.iter_mut().for_each(|result| resolve(result, &library)));
    map_paths(&mut results, &options.paths.mappings()?);
    let report = with_progress("merging", || merge(results));
    let fail_under = options.threshold.fail_under;
    if options.typed.fail_under && report.coverage.is_none() {
        bail!("--fail-under needs coverage, and these results hold none; make some with `tapline cover`");
    }

    if !options.typed.export {
        reports.exports.retain(|export| match export.format.needs() {
            Some(Part::Leaks) => report.leaks.is_some(),
            Some(Part::Coverage) => report.coverage.is_some(),
            None => true,
        });
    }

    let output = Output::open(&reports.folder, &reports.exports)?;
    let keeps_result = are_snapshots && would_replace_their_result(&options.files, &reports.folder);
    let written = reports.write(&output, &report, !keeps_result);
    show_summary(&report);
    let verdict = judge_coverage(&report, fail_under);
    Ok(if written.tell() { verdict } else { exit::OWN_FAILURE })
}

/// Looking at a run's snapshots must not cost it its final result.
fn would_replace_their_result(snapshots: &[PathBuf], folder: &Path) -> bool {
    let folder_of = |path: &Path| Some(path.canonicalize().ok()?.parent()?.to_owned());
    let home = folder_of(&folder.join("result.json"));
    home.is_some() && snapshots.iter().any(|path| folder_of(path) == home)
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
