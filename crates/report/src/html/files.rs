//! The source files that a page shows, with their coverage and their text.

use std::io::ErrorKind;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use tapline_core::{Gap, GapKind, paths};
use tapline_model::source::Source;
use tapline_model::{CoveredFile, Totals};

use crate::Options;
use crate::root::Root;

/// A browser takes too long over a page with more text than this.
const MAX_TOTAL_BYTES: usize = 256 << 20;

pub struct Files<'a> {
    pub root: &'a Root,
    options: &'a Options,
    index_by_key: FxHashMap<String, usize>,
    files: Vec<(String, Option<CoveredFile>)>,
}

#[derive(Serialize)]
pub struct FileData {
    name: String,
    /// Why its text is missing or cannot be trusted.
    problem: Option<String>,
    coverage: Option<CoveredFile>,
    totals: Option<Totals>,
}

impl<'a> Files<'a> {
    pub fn new(root: &'a Root, options: &'a Options) -> Files<'a> {
        Files { root, options, index_by_key: FxHashMap::default(), files: Vec::new() }
    }

    /// Returns its index.
    pub fn add(&mut self, path: &str) -> usize {
        *self.index_by_key.entry(paths::key(path).into_owned()).or_insert_with(|| {
            self.files.push((path.to_owned(), None));
            self.files.len() - 1
        })
    }

    pub fn add_covered(&mut self, mut file: CoveredFile) -> usize {
        // The page gets the path only from the root, so that publishing it tells less about the machine.
        let index = self.add(&std::mem::take(&mut file.path));
        self.files[index].1 = Some(file);
        index
    }

    /// Reads the sources, and adds a gap for each that cannot be shown as it was measured.
    pub fn finish(self, gaps: &mut Vec<Gap>) -> (Vec<FileData>, Vec<(usize, String)>) {
        let source_gaps = gaps.iter().filter(|gap| gap.kind == GapKind::Source);
        let already_named: FxHashSet<String> = source_gaps.map(|gap| gap.subject.clone()).collect();
        let mut room = MAX_TOTAL_BYTES;
        let (mut files, mut sources) = (Vec::new(), Vec::new());
        for (index, (path, coverage)) in self.files.into_iter().enumerate() {
            let measured = coverage.as_ref().and_then(|file| file.checksum.as_ref());
            let trouble = match Source::read(&path, self.options.source_encoding) {
                Ok(source) if source.text.len() > room => Some(Trouble::NoRoom),
                Ok(source) => {
                    room -= source.text.len();
                    sources.push((index, source.text));
                    measured.is_some_and(|measured| *measured != source.checksum).then_some(Trouble::Changed)
                }
                Err(cause) => Some(Trouble::Unreadable(cause)),
            };
            let gap = trouble.map(|trouble| trouble.gap(&path));
            let problem = gap.as_ref().map(|gap| gap.problem.clone());
            gaps.extend(gap.filter(|_| !already_named.contains(&path)));
            let totals = coverage.as_ref().map(CoveredFile::totals);
            files.push(FileData { name: self.root.portable(&path), problem, coverage, totals });
        }
        (files, sources)
    }
}

enum Trouble {
    Unreadable(std::io::Error),
    Changed,
    NoRoom,
}

impl Trouble {
    fn gap(self, path: &str) -> Gap {
        let gap = |problem: &str| Gap::new(GapKind::Source, path, problem);
        match self {
            Trouble::Unreadable(cause) if cause.kind() == ErrorKind::NotFound => {
                gap("was not found, so its text is not shown").with_remedy(
                    "run `tapline report` where the sources are, with --substitute-path FROM=TO if they have moved",
                )
            }
            Trouble::Unreadable(cause) => gap(&format!("could not be read ({cause}), so its text is not shown")),
            Trouble::Changed => gap("has changed since the run, so its marks may be on the wrong lines")
                .with_remedy("restore it, or repeat the run"),
            Trouble::NoRoom => {
                gap(&format!("would take the page past {} MiB, so its text is not shown", MAX_TOTAL_BYTES >> 20))
                    .with_remedy("leave some sources out with --exclude")
            }
        }
    }
}
