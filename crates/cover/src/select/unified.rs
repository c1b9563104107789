//! Reading a unified diff. Any text may stand between its hunks, but a hunk is never passed over: its lines would
//! then not count, and coverage would look better than it is.
//!
//! diffy is given one hunk at a time. Its reader of whole sets silently drops a hunk that follows other text, refuses
//! the backslashes in names from Windows, and cannot tell on which line it failed.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use diffy::{Hunk, Line, Patch};
use tapline_core::paths::forward_slashes;

/// Names have forward slashes.
pub type LinesByName = BTreeMap<String, BTreeSet<u32>>;

/// What git puts before a name: by default, and with `diff.mnemonicPrefix`.
const GIT_PREFIXES: [&str; 8] = ["a/", "b/", "i/", "w/", "c/", "o/", "1/", "2/"];

pub fn added_lines(text: &str) -> Result<LinesByName, String> {
    // The remark that a file ends without a newline comes in the user's language, and diffy knows only the English.
    let lines: Vec<_> =
        text.lines().map(uncoloured).zip(1usize..).filter(|(line, _)| !line.starts_with('\\')).collect();
    let mut files = LinesByName::new();
    let mut name: Option<String> = None;
    // A change of nothing but names and modes has no hunks.
    let mut is_diff = text.trim().is_empty();
    for section in lines.chunk_by(|_, (next, _)| !next.starts_with("@@")) {
        let (first, number) = &section[0];
        let mut rest = section;
        if first.starts_with("@@@") {
            return Err(format!("line {number} compares a merge with several parents at once, rather than with one"));
        } else if first.starts_with("@@ -") {
            let name = name.clone().ok_or_else(|| format!("the hunk on line {number} is of no file"))?;
            let (added, length) =
                read_hunk(section).ok_or_else(|| format!("the hunk on line {number} is not as long as it says"))?;
            files.entry(name).or_default().extend(added);
            (rest, is_diff) = (&section[length..], true);
        }
        is_diff |= rest.iter().any(|(line, _)| line.starts_with("diff --git "));
        name = name_after(rest, name)?;
    }
    files.retain(|_, lines| !lines.is_empty());
    if is_diff { Ok(files) } else { Err("it has no hunk".into()) }
}

/// A line's text and its number in the diff.
type Numbered<'a> = (Cow<'a, str>, usize);

/// Lines are stripped singly, so that a stray escape in a source cannot swallow those after it.
fn uncoloured(line: &str) -> Cow<'_, str> {
    if line.contains('\x1b') { anstream::adapter::strip_str(line).to_string().into() } else { line.into() }
}

/// Returns the numbers of the lines that the hunk at the start of `section` adds, and how many lines it takes up.
fn read_hunk(section: &[Numbered]) -> Option<(Vec<u32>, usize)> {
    let text: String = section.iter().flat_map(|(line, _)| [line, "\n"]).collect();
    let patch = Patch::from_str(&text).ok()?;
    let hunk = patch.hunks().first()?;
    let length = 1 + hunk.lines().len();
    let runs_over = section.get(length).is_some_and(|(next, _)| next.starts_with('+'));
    Some((added_by(hunk).filter(|_| !runs_over)?, length))
}

fn added_by(hunk: &Hunk<str>) -> Option<Vec<u32>> {
    let numbers = u32::try_from(hunk.new_range().start()).ok()?..u32::try_from(hunk.new_range().end()).ok()?;
    let new_lines = hunk.lines().iter().filter(|line| !matches!(line, Line::Delete(_)));
    Some(new_lines.zip(numbers).filter(|(line, _)| matches!(line, Line::Insert(_))).map(|(_, number)| number).collect())
}

/// Reads the text before a hunk, and returns the name of that hunk's file. `name` is that of the hunk before.
fn name_after(lines: &[Numbered], mut name: Option<String>) -> Result<Option<String>, String> {
    let (mut git_names, mut renamed, mut previous) = (None, None, "");
    for (line, number) in lines {
        if line.starts_with("diff --git ") && line.contains("@@ -") {
            return Err(format!("line {number} holds a whole hunk, so its line ends must have been lost"));
        } else if line.starts_with("diff -") {
            (name, git_names, renamed) = (None, line.strip_prefix("diff --git "), None);
        } else if let Some(new) = line.strip_prefix("rename to ").or(line.strip_prefix("copy to ")) {
            renamed = git_names.and(name_in(new));
        } else if let Some((old, new)) = previous.strip_prefix("--- ").zip(line.strip_prefix("+++ ")) {
            let new = name_in(new).ok_or_else(|| format!("the name on line {number} is wrongly quoted"))?;
            let prefixes = match git_names.take() {
                Some(names) if !is_one_name_twice(names) => &GIT_PREFIXES[..],
                None if name_in(old).as_ref() != Some(&new) => &["b/"],
                _ => &[],
            };
            let bare = prefixes.iter().find_map(|prefix| new.strip_prefix(prefix)).unwrap_or(&new);
            // The line that tells of a renaming never has a prefix, so it leaves no doubt.
            name = renamed.take().or_else(|| Some(bare.trim_start_matches("./").to_owned()));
        }
        previous = line;
    }
    Ok(name)
}

/// With `--no-prefix`, `diff --git` gives the same name twice. It does so even for a new file, which has no old name.
fn is_one_name_twice(names: &str) -> bool {
    names.split_at_checked(names.len() / 2).is_some_and(|(old, new)| new.strip_prefix(' ') == Some(old))
}

/// A time or a revision may follow the name, after a tab. Git writes odd names as C strings.
fn name_in(header: &str) -> Option<String> {
    let name = header.split('\t').next().unwrap_or_default().trim_end();
    if !name.starts_with('"') {
        return Some(forward_slashes(name));
    }
    let header = format!("+++ {name}\n");
    let patch = Patch::from_bytes(header.as_bytes()).ok()?;
    Some(forward_slashes(&String::from_utf8_lossy(patch.modified()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "--- a/a.c\n+++ b/a.c\n";

    #[test]
    fn text_between_hunks_hides_none_of_them() {
        let text =
            format!("Subject: x\n---\n{HEADER}@@ -0,0 +1 @@\n+one\n\nnote\n@@ -4 +5,2 @@\n five\n+six\n-- \n2.39\n");
        assert_eq!(added_lines(&text).unwrap()["a.c"], [1, 6].into());
    }

    #[test]
    fn a_missing_newline_may_be_remarked_on_in_any_language() {
        let text = format!("{HEADER}@@ -1 +1,2 @@\n-one\n\\ Kein Zeilenumbruch am Dateiende.\n+one\n+two");
        assert_eq!(added_lines(&text).unwrap()["a.c"], [1, 2].into());
    }

    #[test]
    fn an_escape_in_a_source_hides_no_line() {
        let text = format!("{HEADER}@@ -0,0 +1,2 @@\n+puts(\"\x1b]0;\");\n+two\n");
        assert_eq!(added_lines(&text).unwrap()["a.c"], [1, 2].into());
    }

    #[test]
    fn a_change_of_no_line_adds_nothing() {
        for text in ["\n", "commit 1\n\ndiff --git a/a b/b\nrename from a\nrename to b\n"] {
            assert!(added_lines(text).unwrap().is_empty());
        }
    }

    #[test]
    fn a_diff_without_line_feeds_does_not_pass_for_one_that_adds_nothing() {
        for end in [" ", "\r"] {
            let text = format!("diff --git a/a.c b/a.c\n{HEADER}@@ -0,0 +1 @@\n+x\n").replace('\n', end);
            assert!(added_lines(&text).unwrap_err().starts_with("line 1 holds a whole hunk"));
        }
    }

    #[test]
    fn what_cannot_be_followed_is_refused() {
        let problem = |hunks: &str| added_lines(&format!("{HEADER}{hunks}")).unwrap_err();
        assert!(problem("@@ -0,0 +1 @@\n+x\n@@@ -1 -1 +1,2 @@@\n  a\n++b\n").starts_with("line 5 compares a merge"));
        for hunk in ["@@ -1,5 +1,9 @@\n one\n", "@@ -0,0 +1 @@\n+x\n+y\n", "@@ -0,0 +4294967295,2 @@\n+x\n+y\n"] {
            assert_eq!(problem(hunk), "the hunk on line 3 is not as long as it says");
        }
        assert!(added_lines("@@ -0,0 +1 @@\n+x\n").unwrap_err().contains("of no file"));
        assert_eq!(problem("--- a/b.c\n+++ \"b/\\q.c\"\n"), "the name on line 4 is wrongly quoted");
        assert!(added_lines("int main() {}\n").is_err());
    }
}
