//! Many results become one, whatever their order and grouping, and however often one of them is given.

mod coverage;
#[cfg(test)]
mod laws;
mod mapping;
mod runs;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(crate) use coverage::by_source_file;
pub use mapping::{PathMapping, map_paths};

use crate::model::Report;

pub fn merge(reports: Vec<Report>) -> Report {
    let mut gaps = BTreeSet::new();
    let mut coverages = Vec::new();
    let mut runs = runs::Runs::default();
    for mut report in reports {
        // These are found afresh below, since the spelling of their subjects depends on what else is merged.
        gaps.extend(report.gaps.drain(..).filter(|gap| !coverage::is_about_versions(gap)));
        coverages.extend(report.coverage.take());
        runs.add(report);
    }
    let coverage = (!coverages.is_empty()).then(|| coverage::merge(coverages));
    gaps.extend(coverage.iter().flat_map(coverage::version_gaps));
    Report { gaps: gaps.into_iter().collect(), coverage, ..runs.finish() }
}
