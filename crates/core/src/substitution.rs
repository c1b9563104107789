//! Finding sources that have moved since the build.

use std::str::FromStr;

use crate::paths::{self, SLASHES, forward_slashes};

/// Replaces the start of the source paths that a binary or a result recorded.
#[derive(Clone, Debug)]
pub struct Substitution {
    /// With forward slashes.
    from: String,
    pub to: String,
    whole_names: bool,
}

impl Substitution {
    /// `from` is a whole folder or file. Case matters except in Windows paths.
    pub fn new(from: &str, to: &str) -> Substitution {
        Substitution { from: forward_slashes(from), to: to.into(), whole_names: true }
    }

    /// OpenCppCoverage's form: `from` is any prefix, in any case.
    pub fn prefix(from: &str, to: &str) -> Substitution {
        Substitution { whole_names: false, ..Substitution::new(from, to) }
    }

    pub fn apply(&self, path: &str) -> Option<String> {
        let rest = if self.whole_names { paths::inside(path, &self.from)? } else { self.after_prefix(path)? };
        let slash = if paths::is_windows(&self.to) { "\\" } else { "/" };
        let is_within_name = !self.whole_names && !self.from.ends_with('/') && !rest.starts_with(SLASHES);
        let rest = if paths::is_windows(path) { rest.replace(SLASHES, slash) } else { rest.replace('/', slash) };
        if rest.is_empty() || is_within_name {
            return Some(format!("{}{rest}", self.to));
        }
        Some([self.to.trim_end_matches(SLASHES), rest.trim_start_matches(slash)].join(slash))
    }

    fn after_prefix<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (start, rest) = path.split_at_checked(self.from.len())?;
        (forward_slashes(start).to_lowercase() == self.from.to_lowercase()).then_some(rest)
    }
}

impl FromStr for Substitution {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Substitution, Self::Err> {
        let folders = text.split_once('=').filter(|(from, to)| !from.is_empty() && !to.is_empty());
        let (from, to) = folders.ok_or(r"write two folders as FROM=TO, such as C:\build\app=/src/app")?;
        Ok(Substitution::new(from, to))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folders_are_replaced() {
        let substitution = Substitution::new("/build/", "/home/me/");
        assert_eq!(substitution.apply("/build/a/b.c").unwrap(), "/home/me/a/b.c");
        assert_eq!(substitution.apply("/builder/b.c"), None);
        assert_eq!(substitution.apply("/Build/b.c"), None);
    }

    #[test]
    fn windows_paths_match_in_any_case_and_take_the_new_slashes() {
        assert_eq!(Substitution::new("c:/agent", "/p").apply(r"C:\Agent\a\b.c").unwrap(), "/p/a/b.c");
        assert_eq!(Substitution::prefix(r"c:\ag", r"D:\x").apply(r"C:\Agent\b.c").unwrap(), r"D:\xent\b.c");
        assert_eq!(Substitution::prefix(r"c:\agent\", r"D:\x").apply(r"C:\Agent\b.c").unwrap(), r"D:\x\b.c");
    }
}
