//! `tapline report`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tapline_report::model::Report;
use tapline_report::{map_paths, merge};

use super::reports::{judge_coverage, show_summary};
use crate::args::ReportOptions;
use crate::exit;
use crate::terminal::with_progress;

pub fn execute(options: ReportOptions) -> Result<i32> {
    let reports = options.output.reports()?;
    let mut results = load_all(&options.files)?;
    map_paths(&mut results, &options.paths.mappings()?);
    let report = with_progress("merging", || merge(results));
    let fail_under = options.threshold.fail_under;
    if fail_under.is_some() && report.coverage.is_none() {
        bail!("--fail-under needs coverage, and these results hold none; make some with `tapline cover`");
    }

    let written = reports.write(&reports.open()?, &report);
    show_summary(&report);
    let verdict = judge_coverage(&report, fail_under);
    Ok(if written.tell() { verdict } else { exit::OWN_FAILURE })
}

/// A folder stands for the `result.json` in it.
pub fn load_all(paths: &[PathBuf]) -> Result<Vec<Report>> {
    let file = |path: &PathBuf| if path.is_dir() { path.join("result.json") } else { path.clone() };
    Ok(with_progress("reading results", || tapline_report::load_all(&Vec::from_iter(paths.iter().map(file))))?)
}
