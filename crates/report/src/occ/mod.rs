//! OpenCppCoverage's files. They know lines only, and list a source file once for each module that it is in.

mod cobertura;
pub(crate) mod cov;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use cobertura::write as cobertura;
pub use cov::write as binary;

use tapline_core::paths;
use tapline_model::{Coverage, CoveredFile, CoveredModule, Report};

/// What a `.cov` says about the run, or the runs, behind it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Heading {
    /// The program's file name.
    pub name: String,
    pub exit_code: i32,
}

impl Heading {
    /// Keeps the last program's name, and the last exit code that is not zero.
    pub fn add(&mut self, report: &Report) {
        for run in &report.runs {
            if let Some(program) = run.command.first() {
                self.name = paths::file_name(program).to_owned();
            }
            self.exit_code = run.exit_code.filter(|&code| code != 0).unwrap_or(self.exit_code);
        }
    }

    pub fn of<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Heading {
        let mut heading = Heading::default();
        reports.into_iter().for_each(|report| heading.add(report));
        heading
    }
}

/// Gives a file that is in several modules the union of its lines in each of them.
pub fn aggregate_by_file(coverage: &mut Coverage) {
    let united: BTreeMap<String, CoveredFile> =
        coverage.files().into_iter().map(|file| (paths::key(&file.path).into_owned(), file)).collect();
    for file in coverage.modules.iter_mut().flat_map(|module| &mut module.files) {
        let union = &united[&*paths::key(&file.path)];
        file.hit.clone_from(&union.hit);
        file.missed.clone_from(&union.missed);
    }
}

/// A merged result can hold several versions of a file, which these formats cannot tell apart.
fn files_of(module: &CoveredModule) -> Vec<CoveredFile> {
    Coverage { modules: vec![module.clone()], ..Coverage::default() }.files()
}
