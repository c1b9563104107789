//! Finding sources that have moved since the build.

use super::forward_slashes;

/// Replaces the start of the source paths that a binary recorded.
#[derive(Clone, Debug)]
pub struct Substitution {
    from: String,
    to: String,
    whole_names: bool,
}

impl Substitution {
    /// `from` is a whole folder or file. Case matters unless it is a Windows path.
    pub fn new(from: &str, to: &str) -> Substitution {
        Substitution { from: forward_slashes(from).trim_end_matches('/').into(), to: to.into(), whole_names: true }
    }

    /// OpenCppCoverage's form: `from` is any prefix, in any case.
    pub fn prefix(from: &str, to: &str) -> Substitution {
        Substitution { from: forward_slashes(from), to: to.into(), whole_names: false }
    }

    pub fn apply(&self, path: &str) -> Option<String> {
        let (start, rest) = path.split_at_checked(self.from.len())?;
        let start = forward_slashes(start);
        let ignores_case = !self.whole_names || self.from.get(1..2) == Some(":") || self.from.starts_with("//");
        let fits = start == self.from || ignores_case && start.to_lowercase() == self.from.to_lowercase();
        let is_at_slash = rest.is_empty() || rest.starts_with(['/', '\\']);
        if !fits || self.whole_names && !is_at_slash {
            return None;
        }
        let slash = if self.to.contains('\\') { "\\" } else { "/" };
        let rest = rest.replace(['/', '\\'], slash);
        if rest.is_empty() || !is_at_slash && !self.from.ends_with('/') {
            return Some(format!("{}{rest}", self.to));
        }
        Some([self.to.trim_end_matches(['/', '\\']), rest.trim_start_matches(slash)].join(slash))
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
