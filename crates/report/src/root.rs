//! The folder that a report's paths count from.

use std::borrow::Cow;
use std::collections::BTreeMap;

use tapline_core::paths::{SLASHES, forward_slashes, inside, is_windows, key};
use tapline_model::{FrameTable, Leaks, Report};

#[derive(Clone, Debug, Default)]
pub struct Root(pub String);

impl Root {
    /// The folder that tapline ran in; of several, the one that holds most of the sources.
    pub fn of(report: &Report) -> Root {
        let mut sources_in: BTreeMap<Cow<str>, (usize, &str)> = report
            .runs
            .iter()
            .map(|run| (key(run.directory.trim_end_matches(SLASHES)), (0, &*run.directory)))
            .collect();
        if sources_in.len() > 1 {
            let modules = report.coverage.iter().flat_map(|coverage| &coverage.modules);
            let frames: FrameTable = report.leaks.iter().flat_map(Leaks::frames).collect();
            let covered = modules.flat_map(|module| &module.files).map(|file| &file.path);
            for path in covered.chain(frames.iter().filter_map(|frame| frame.file.as_ref())).map(|path| key(path)) {
                for (end, _) in path.match_indices('/') {
                    sources_in.get_mut(&path[..end]).into_iter().for_each(|(count, _)| *count += 1);
                }
            }
        }
        Root(sources_in.into_values().max().map(|(_, folder)| folder.to_owned()).unwrap_or_default())
    }

    /// The path from the root, or the whole path if it lies elsewhere.
    pub fn shorten<'a>(&self, path: &'a str) -> &'a str {
        inside(path, &self.0).filter(|rest| !rest.is_empty()).unwrap_or(path)
    }

    /// As [`Root::shorten`], with forward slashes, which every reader of exports takes.
    pub fn portable(&self, path: &str) -> String {
        let short = self.shorten(path);
        if is_windows(path) { forward_slashes(short) } else { short.to_owned() }
    }
}
