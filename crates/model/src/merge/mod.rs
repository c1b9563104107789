//! Many results become one, whatever their order and grouping, and however often one of them is given.

mod coverage;
mod estimates;
#[cfg(test)]
mod laws;
mod mapping;
mod runs;
#[cfg(test)]
mod tests;
mod ways;

use std::collections::BTreeSet;

pub(crate) use coverage::by_source_file;
pub use mapping::map_paths;
use tapline_core::Gap;
pub use ways::{Build, unite_builds};

use crate::Report;

/// Takes results one at a time, and keeps only what the merged result will hold.
#[derive(Default)]
pub struct Merger {
    gaps: BTreeSet<Gap>,
    coverage: Option<coverage::Union>,
    runs: runs::Runs,
}

impl Merger {
    pub fn add(&mut self, mut report: Report) {
        // These are found afresh at the end, since the spelling of their subjects depends on what else is merged.
        self.gaps.extend(report.gaps.drain(..).filter(|gap| !coverage::is_about_versions(gap)));
        if let Some(coverage) = report.coverage.take() {
            self.coverage.get_or_insert_default().add(coverage);
        }
        self.runs.add(report);
    }

    pub fn finish(mut self) -> Report {
        let coverage = self.coverage.map(coverage::Union::finish);
        self.gaps.extend(coverage.iter().flat_map(coverage::version_gaps));
        Report { gaps: self.gaps.into_iter().collect(), coverage, ..self.runs.finish() }
    }
}

pub fn merge(reports: Vec<Report>) -> Report {
    let mut merger = Merger::default();
    reports.into_iter().for_each(|report| merger.add(report));
    merger.finish()
}
