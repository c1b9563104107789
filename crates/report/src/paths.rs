//! Paths as results hold them: text in the style of the system that ran the program, whichever system reads it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::model::Report;

/// Whether the path starts with a drive, or is otherwise written as only Windows would.
pub fn is_windows(path: &str) -> bool {
    matches!(path.as_bytes(), [drive, b':', ..] if drive.is_ascii_alphabetic())
        || (!path.starts_with('/') && path.contains('\\'))
}

/// Equal for two paths that name one file: Windows minds neither letter case nor the kind of slash.
pub fn key(path: &str) -> Cow<'_, str> {
    if is_windows(path) { with_slashes(path).to_lowercase().into() } else { path.into() }
}

pub fn with_slashes(path: &str) -> Cow<'_, str> {
    if is_windows(path) { path.replace('\\', "/").into() } else { path.into() }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(separators(path)).next().unwrap_or(path)
}

/// The rest of `path` if it is in `folder`; empty if it is that folder.
pub fn inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    if folder.is_empty() {
        return None;
    }
    let separators = separators(path);
    let mut rest = path;
    for wanted in folder.trim_end_matches(separators).split(separators) {
        let (part, tail) = rest.split_once(separators).unwrap_or((rest, ""));
        if part != wanted && !(is_windows(path) && part.to_lowercase() == wanted.to_lowercase()) {
            return None;
        }
        rest = tail;
    }
    Some(rest)
}

fn separators(path: &str) -> &'static [char] {
    if is_windows(path) { &['/', '\\'] } else { &['/'] }
}

/// The folder that a report's paths are relative to.
#[derive(Clone, Debug, Default)]
pub struct Root(pub String);

impl Root {
    /// The folder that tapline ran in; of several, the one that holds most of the sources.
    pub fn of(report: &Report) -> Root {
        let mut sources_in: BTreeMap<Cow<str>, (usize, &str)> = report
            .runs
            .iter()
            .map(|run| (key(run.directory.trim_end_matches(['/', '\\'])), (0, &*run.directory)))
            .collect();
        if sources_in.len() > 1 {
            let modules = report.coverage.iter().flat_map(|coverage| &coverage.modules);
            let frames = report.leaks.iter().flat_map(|leaks| &leaks.sites).flat_map(|site| &site.frames);
            let covered = modules.flat_map(|module| &module.files).map(|file| &file.path);
            for path in covered.chain(frames.filter_map(|frame| frame.file.as_ref())).map(|path| key(path)) {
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
        if is_windows(path) { short.replace('\\', "/") } else { short.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_windows_paths_ignore_case_and_slashes() {
        assert_eq!(key(r"C:\Src\Ärger.cpp"), key("c:/src/ärger.CPP"));
        assert_ne!(key("/src/A.c"), key("/src/a.c"));
        assert_eq!(file_name(r"/src/odd\name.c"), r"odd\name.c");
    }

    #[test]
    fn a_folder_matches_whole_names_only() {
        assert_eq!(inside("/src/app/a.c", "/src/app/"), Some("a.c"));
        assert_eq!(inside("/src/apple/a.c", "/src/app"), None);
        assert_eq!(inside("/src/a.c", "/"), Some("src/a.c"));
        assert_eq!(inside(r"C:\Work\Src\A.c", "c:/work"), Some(r"Src\A.c"));
        assert_eq!(inside(r"\\host\share\a.c", r"\\HOST\share"), Some("a.c"));
        assert_eq!(inside("/src/a.c", ""), None);
    }
}
