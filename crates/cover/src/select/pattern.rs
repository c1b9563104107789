//! Patterns for paths and for source lines.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::{Regex, RegexBuilder};
use tapline_core::paths::{self, forward_slashes};

use super::SettingError;

/// Exclusion wins.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
}

impl Filter {
    /// Whether the file that goes by these paths passes. What belongs to the system must be asked for.
    pub fn admits(&self, paths: &[&str], is_system: bool) -> bool {
        let paths: Vec<String> = paths.iter().map(|path| forward_slashes(path)).collect();
        let matches = |pattern: &Pattern| paths.iter().any(|path| pattern.matches(path));
        let is_included = match self.include.as_slice() {
            [] => !is_system,
            patterns => patterns.iter().any(|pattern| matches(pattern) && !(is_system && pattern.is_local)),
        };
        is_included && !self.exclude.iter().any(matches)
    }
}

/// A pattern for paths, in which either slash matches both. `parse` gives a glob.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    matcher: Matcher,
    /// It starts with a folder of the current one, like `src`, and so does not mean the toolchain's `src`.
    is_local: bool,
}

#[derive(Clone, Debug)]
enum Matcher {
    Glob(GlobSet),
    Substring(Regex),
}

impl Pattern {
    /// Matches a file, or a folder and all below it. A relative glob matches at any depth, unless it starts with `.`
    /// or `..`. `*` stays within a name and `**` crosses folders. Case matters except on Windows.
    pub fn glob(text: &str) -> Result<Pattern, SettingError> {
        let bad = |why: &dyn fmt::Display| SettingError(format!("'{text}' is not a glob: {why}"));
        let glob = forward_slashes(text);
        let first = glob.split('/').next().unwrap_or_default();
        let is_anchored = first.is_empty() || first.ends_with(':');
        let whole = match first {
            _ if glob.is_empty() => return Err(bad(&"it is empty; write * to match everything")),
            "." | ".." => from_current_folder(&glob).map_err(|error| bad(&error))?,
            _ if is_anchored => glob.clone(),
            _ => format!("**/{glob}"),
        };
        let whole = whole.trim_end_matches('/');
        let mut set = GlobSetBuilder::new();
        for form in [whole, &format!("{whole}/**")] {
            let glob = GlobBuilder::new(form).literal_separator(true).case_insensitive(cfg!(windows)).build();
            set.add(glob.map_err(|error| bad(error.kind()))?);
        }
        let matcher = Matcher::Glob(set.build().map_err(|error| bad(error.kind()))?);
        let is_local = !is_anchored && !first.starts_with('.') && Path::new(first).is_dir();
        Ok(Pattern { text: text.into(), matcher, is_local })
    }

    /// OpenCppCoverage's form: any part of the path in any case, with `*` as the only wildcard.
    pub fn substring(text: &str) -> Result<Pattern, SettingError> {
        let parts: Vec<String> = forward_slashes(text).split('*').map(regex::escape).collect();
        let regex = RegexBuilder::new(&parts.join(".*")).case_insensitive(true).build();
        let regex = regex.map_err(|error| SettingError(format!("'{text}' is not a pattern: {error}")))?;
        Ok(Pattern { text: text.into(), matcher: Matcher::Substring(regex), is_local: false })
    }

    /// The folder below which a glob's matches are sought.
    pub(crate) fn folder(&self) -> PathBuf {
        let glob = forward_slashes(&self.text);
        let is_anchored = paths::is_absolute(&glob) || matches!(glob.split('/').next(), Some("." | ".."));
        let fixed = &glob[..glob.find(['*', '?', '[', '{']).unwrap_or(glob.len())];
        let folder = fixed.rfind('/').filter(|_| is_anchored).map_or(".", |slash| &fixed[..=slash]);
        if paths::is_absolute(folder) { folder.into() } else { dunce::canonicalize(folder).unwrap_or_default() }
    }

    fn matches(&self, path: &str) -> bool {
        match &self.matcher {
            Matcher::Glob(globs) => globs.is_match(path),
            Matcher::Substring(regex) => regex.is_match(path),
        }
    }
}

/// Replaces the leading `.` and `..` of a glob with the folder that they name.
fn from_current_folder(glob: &str) -> std::io::Result<String> {
    let mut folder = std::env::current_dir()?;
    let mut names = glob.split('/').peekable();
    while let Some(name) = names.next_if(|name| matches!(*name, "." | "..")) {
        if name == ".." {
            folder.pop();
        }
    }
    let folder = globset::escape(&forward_slashes(&folder.to_string_lossy()));
    Ok(format!("{}/{}", folder.trim_end_matches('/'), names.collect::<Vec<_>>().join("/")))
}

impl FromStr for Pattern {
    type Err = SettingError;
    fn from_str(text: &str) -> Result<Pattern, SettingError> {
        Pattern::glob(text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A regular expression for source lines. `parse` gives one that may match any part of a line.
#[derive(Clone, Debug)]
pub struct LinePattern(fancy_regex::Regex);

impl LinePattern {
    /// OpenCppCoverage's form, which must match all of the line.
    pub fn whole_line(text: &str) -> Result<LinePattern, SettingError> {
        text.parse::<LinePattern>()?;
        format!("^(?:{text})$").parse()
    }

    /// A line that takes too much backtracking to judge does not match, and so still counts.
    pub fn matches(&self, line: &str) -> bool {
        self.0.is_match(line).unwrap_or(false)
    }
}

impl FromStr for LinePattern {
    type Err = SettingError;
    fn from_str(text: &str) -> Result<LinePattern, SettingError> {
        let bad = |error| SettingError(format!("'{text}' is not a regular expression: {error}"));
        fancy_regex::Regex::new(text).map(LinePattern).map_err(bad)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn includes(pattern: Pattern, path: &str) -> bool {
        Filter { include: vec![pattern], exclude: vec![] }.admits(&[path], false)
    }

    #[test]
    fn globs_match_whole_names_at_any_depth() {
        for (glob, expected) in [
            ("lib", true),
            ("lib/", true),
            ("*.c", true),
            ("*/lib/*", true),
            ("/p/**/a.c", true),
            ("/p", true),
            ("net\\a.c", true),
            ("*", true),
            ("li", false),
            ("lib/*.c", false),
            ("/lib", false),
            ("./lib", false),
        ] {
            assert_eq!(includes(glob.parse().unwrap(), "/p/lib/net/a.c"), expected, "{glob}");
        }
    }

    #[test]
    fn a_leading_dot_is_the_current_folder() {
        let file = std::env::current_dir().unwrap().join("src").join("lib.rs");
        for glob in [".", "./src", "../*/src/*.rs"] {
            assert!(includes(glob.parse().unwrap(), file.to_str().unwrap()), "{glob}");
        }
    }

    #[test]
    fn system_sources_pass_only_when_asked_for() {
        let path = "/rustc/1/library/core/src/option.rs";
        let filter = |glob: &str| Filter { include: vec![glob.parse().unwrap()], exclude: vec![] };
        assert!(!Filter::default().admits(&[path], true));
        assert!(filter("option.rs").admits(&[path], true));
        assert!(filter("src").admits(&[path], false));
        assert_eq!(filter("src").admits(&[path], true), !Path::new("src").is_dir());
    }

    #[test]
    fn exclusion_wins() {
        let filter = Filter { include: vec!["*.c".parse().unwrap()], exclude: vec!["vendor".parse().unwrap()] };
        assert!(filter.admits(&["/p/a.c"], false) && !filter.admits(&["/p/vendor/a.c"], false));
    }

    #[test]
    fn substrings_ignore_case_and_know_one_wildcard() {
        assert!(includes(Pattern::substring("proj/S*(x").unwrap(), r"C:\MyProj\src\a(x86).cpp"));
        assert!(!includes(Pattern::substring("a.c").unwrap(), "/p/abc"));
    }

    #[test]
    fn a_whole_line_pattern_does_not_match_a_part() {
        assert!("else".parse::<LinePattern>().unwrap().matches("} else {"));
        assert!(!LinePattern::whole_line("else|}").unwrap().matches("} else {"));
        assert!(LinePattern::whole_line("a)(b").is_err());
    }

    #[test]
    fn a_bad_glob_is_named() {
        assert!(Pattern::glob("a[").unwrap_err().to_string().contains("'a['"));
    }

    #[test]
    fn a_line_pattern_can_look_around_and_refer_back() {
        let pattern = LinePattern::whole_line(r"(?!.*keep)\s*(\w+) = \1;.*").unwrap();
        assert_eq!(
            ["  a = a;", "  a = b;", "  a = a; // keep"].map(|line| pattern.matches(line)),
            [true, false, false]
        );
    }
}
