//! The value of `--output`, in which `%p` stands for the first process's id.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::PathBuf;

use tapline_model::Run;

const PID: &str = "%p";
/// Stands for a `%p` that is really part of a name.
const ESCAPED: &str = "%%p";

#[derive(Clone, Debug)]
pub struct FolderPattern(pub PathBuf);

impl FolderPattern {
    /// Spells a path so that it stands for itself.
    pub fn escape(path: &str) -> String {
        path.replace(PID, ESCAPED)
    }

    pub fn has_pid(&self) -> bool {
        self.0.iter().filter_map(OsStr::to_str).any(|name| name.split(ESCAPED).any(|piece| piece.contains(PID)))
    }

    pub fn expand(&self, pid: impl Display) -> PathBuf {
        if !self.0.to_string_lossy().contains(PID) {
            return self.0.clone();
        }
        let pid = pid.to_string();
        let expand = |name: &str| Vec::from_iter(name.split(ESCAPED).map(|piece| piece.replace(PID, &pid))).join(PID);
        self.0.iter().map(|name| name.to_str().map_or(name.to_owned(), |name| OsString::from(expand(name)))).collect()
    }

    /// For a report on stored runs. Only the results of one run have a first process.
    pub fn for_runs<'a>(&self, runs: impl IntoIterator<Item = &'a Run>) -> PathBuf {
        let runs: BTreeSet<_> = runs.into_iter().map(|run| (run.identity(), run.pid)).collect();
        match runs.first() {
            Some((_, Some(pid))) if runs.len() == 1 => self.expand(pid),
            _ => self.expand("merged"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn only_an_unescaped_percent_p_is_the_process_id() {
        for (text, expanded, has_pid) in
            [("a/%p/b-%p", "a/7/b-7", true), ("100%/a%2Fb%%", "100%/a%2Fb%%", false), ("%%p%p", "%p7", true)]
        {
            let pattern = FolderPattern(text.into());
            assert_eq!((&*pattern.expand(7), pattern.has_pid()), (Path::new(expanded), has_pid));
            let escaped = FolderPattern(FolderPattern::escape(text).into());
            assert_eq!((&*escaped.expand(7), escaped.has_pid()), (Path::new(text), false));
        }
    }
}
