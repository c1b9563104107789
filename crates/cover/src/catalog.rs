//! The binaries that are covered, and the result so far.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use tapline_binary::{Binary, is_system_source};
use tapline_core::Gap;
use tapline_report::model::{CoveredFile, CoveredModule};

use crate::explain::{self, Skipped};
use crate::plan::Plan;
use crate::record::Subject;
use crate::sources::{Source, Sources};
use crate::tally::tally;
use crate::{SettingError, Settings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BinaryId(usize);

pub struct Catalog {
    settings: Settings,
    sources: Sources,
    entries: Vec<Entry>,
    skipped: Skipped,
}

struct Entry {
    binary: Arc<Binary>,
    subject: Subject,
    /// For each file of the line table.
    files: Vec<Option<Arc<Source>>>,
}

impl Catalog {
    pub fn new(settings: Settings) -> Catalog {
        Catalog { settings, sources: Sources::default(), entries: Vec::new(), skipped: Skipped::default() }
    }

    /// Makes the binary's plan if it has none yet. `None` if it is not to be covered.
    pub fn admit(&mut self, binary: &Arc<Binary>, is_program: bool) -> Option<BinaryId> {
        if let Some(index) = self.entries.iter().position(|entry| Arc::ptr_eq(&entry.binary, binary)) {
            return Some(BinaryId(index));
        }
        let (path, is_system) = (binary.path().to_string_lossy(), binary.is_system());
        if !self.settings.modules.admits(&[&path], is_system && !is_program) {
            self.skipped.filtered.extend((!is_system).then(|| path.into()));
            return None;
        }
        if binary.debug_info().is_none() && binary.gaps().is_empty() {
            if is_system {
                self.skipped.system_programs.extend(is_program.then(|| path.into()));
            } else if !binary.code_ranges().is_empty() {
                self.skipped.without_debug_info.insert(path.into());
            }
            return None;
        }
        let has_own_sources = AtomicBool::new(false);
        let table = binary.line_table(&|file| {
            let is_covered = self.sources.find(file, &self.settings).is_some();
            if !has_own_sources.load(Relaxed)
                && (is_covered || !is_system_source(&crate::sources::substituted(file, &self.settings)))
            {
                has_own_sources.store(true, Relaxed);
            }
            is_covered
        });
        // A toolchain's start-up code can bring debug information into a module that was built without.
        if !has_own_sources.into_inner() && !is_system && binary.gaps().is_empty() {
            self.skipped.without_debug_info.insert(path.into());
        }
        let files = table.files.iter().map(|file| self.sources.find(file, &self.settings)).collect();
        let subject = Subject::new(binary.clone(), Plan::new(&**binary, table.functions, &self.settings));
        self.entries.push(Entry { binary: binary.clone(), subject, files });
        Some(BinaryId(self.entries.len() - 1))
    }

    pub fn subject(&self, id: BinaryId) -> &Subject {
        &self.entries[id.0].subject
    }

    pub fn subject_mut(&mut self, id: BinaryId) -> &mut Subject {
        &mut self.entries[id.0].subject
    }

    /// Before the sources' text and the diffs have had their say.
    pub fn has_lines(&self) -> bool {
        self.entries.iter().any(|Entry { subject, .. }| {
            let mut functions = subject.plan.functions.iter().zip(&subject.record.was_armed);
            functions.any(|(function, was_armed)| *was_armed && !function.lines.is_empty())
        })
    }

    pub fn why_no_lines(&self) -> Option<String> {
        if self.has_lines() {
            let counts = |entry: &Entry| {
                let functions = entry.subject.plan.functions.iter();
                functions.flat_map(|function| &function.lines).any(|line| {
                    let source = entry.files.get(line.place.file as usize).and_then(Option::as_ref);
                    let counts = source.and_then(|source| source.counts(line.place.line, &self.settings));
                    counts.is_some_and(|counts| counts != crate::select::Counts::Nothing)
                })
            };
            let why =
                "no line to cover: every line with code is excluded by a marker or a pattern, or is not in the diff";
            return (!self.entries.iter().any(counts)).then(|| why.into());
        }
        let refusals = self.entries.iter().flat_map(|entry| {
            let path = entry.binary.path().to_string_lossy();
            entry.binary.gaps().into_iter().chain(explain::unmeasured_code(&path, &entry.subject)).collect::<Vec<_>>()
        });
        let left_out = self.sources.left_out();
        Some(match refusals.into_iter().next().filter(|_| left_out.is_empty()) {
            Some(gap) => format!("no line to cover: {gap}"),
            None => self.skipped.why_no_lines(&left_out),
        })
    }

    pub fn diff_error(&self) -> Option<SettingError> {
        self.sources.ambiguity(&self.settings)
    }

    pub fn results(&self) -> (Vec<CoveredModule>, Vec<Gap>) {
        let mut gaps: Vec<Gap> = self.skipped.gaps().chain(self.sources.diff_gaps(&self.settings)).collect();
        let mut modules: Vec<_> = self.entries.iter().map(|entry| entry.result(&self.settings, &mut gaps)).collect();
        modules.retain(|module| !module.files.is_empty());
        modules.sort_by(|a, b| a.path.cmp(&b.path));
        gaps.sort();
        gaps.dedup();
        (modules, gaps)
    }
}

impl Entry {
    fn result(&self, settings: &Settings, gaps: &mut Vec<Gap>) -> CoveredModule {
        let path = self.binary.path().to_string_lossy().into_owned();
        let finished: Vec<(bool, CoveredFile)> = tally(&self.subject, &self.files)
            .into_par_iter()
            .map(|file| (file.has_lines_past_the_end(settings), file.finish(settings)))
            .collect();
        gaps.extend(finished.iter().filter(|it| it.0).map(|(_, file)| explain::shortened_source(&file.path)));
        let has_lines = |file: &CoveredFile| !file.hit.is_empty() || !file.missed.is_empty();
        let files: Vec<CoveredFile> = finished.into_iter().map(|it| it.1).filter(has_lines).collect();

        let missing: Vec<&str> = files.iter().filter(|file| file.checksum.is_none()).map(|file| &*file.path).collect();
        gaps.extend((!missing.is_empty()).then(|| explain::missing_sources(&path, &missing)));
        gaps.extend(files.iter().any(|file| file.approximate).then(|| explain::optimized(&path)));
        gaps.extend(explain::unmeasured_code(&path, &self.subject));
        gaps.extend(self.binary.gaps());
        CoveredModule { path, files }
    }
}
