//! The lines that a unified diff adds.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::Path;

use tapline_core::paths::{self, forward_slashes};
use tapline_core::text;

use super::{SettingError, unified};

const MAX_MIB: u64 = 256;

#[derive(Clone, Debug)]
pub struct AddedLines {
    /// The diff's own name.
    pub(crate) origin: String,
    /// With forward slashes, and one at the end.
    roots: Vec<String>,
    /// By the name in lower case.
    files: BTreeMap<String, Vec<AddedFile>>,
    ignores_case: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct AddedFile {
    pub name: String,
    /// Ascending.
    pub lines: Vec<u32>,
}

impl AddedLines {
    /// With `root`, the diff's names lead from that folder. Without, each must be the end of one source's path.
    /// The path `-` is standard input.
    pub fn read(path: &Path, root: Option<&Path>) -> Result<AddedLines, SettingError> {
        let (origin, text) = if path == "-" { read_standard_input()? } else { read_file(path)? };
        let added = unified::added_lines(&text).map_err(|why| {
            SettingError(format!("{origin} is not a unified diff: {why}; make it with `git diff` or `diff -u`"))
        })?;
        let spellings = root.into_iter().flat_map(|root| [Some(root.into()), dunce::canonicalize(root).ok()]).flatten();
        let roots =
            spellings.map(|root| format!("{}/", forward_slashes(&root.to_string_lossy()).trim_end_matches('/')));
        Ok(AddedLines::new(origin, roots.collect(), added))
    }

    fn new(origin: String, roots: Vec<String>, added: unified::LinesByName) -> AddedLines {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for (name, lines) in added {
            files.entry(name.to_lowercase()).or_default().push(AddedFile { name, lines: Vec::from_iter(lines) });
        }
        AddedLines { origin, roots, files, ignores_case: cfg!(windows) }
    }

    /// As OpenCppCoverage does. Otherwise case matters except on Windows.
    pub fn in_any_case(self) -> AddedLines {
        AddedLines { ignores_case: true, ..self }
    }

    /// The file of the diff that is the source at `path`. The longest name that fits wins.
    pub(crate) fn file_for(&self, path: &str) -> Option<&AddedFile> {
        let ignores_case = self.ignores_case || paths::is_windows(path);
        let is_same = |a: &str, b: &str| a == b || ignores_case && a.to_lowercase() == b.to_lowercase();
        let path = forward_slashes(path);
        let starts = [0].into_iter().chain(path.match_indices('/').map(|(slash, _)| slash + 1));
        let mut splits = starts
            .map(|start| path.split_at(start))
            .filter(|(folder, _)| self.roots.is_empty() || self.roots.iter().any(|root| is_same(root, folder)));
        splits.find_map(|(_, name)| {
            let spellings = self.files.get(&name.to_lowercase())?;
            spellings.iter().find(|file| file.name == name).or(spellings.first().filter(|_| ignores_case))
        })
    }

    /// Where its names lead from, if that was given.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(Path::new)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &AddedFile> {
        self.files.values().flatten()
    }
}

/// Returns the diff's name and its text.
fn read_file(path: &Path) -> Result<(String, String), SettingError> {
    let origin = path.display().to_string();
    let text = text::read(path, MAX_MIB)
        .map_err(|error| SettingError(format!("cannot read the diff {origin}: {error}; is this the right file?")))?;
    Ok((origin, text))
}

fn read_standard_input() -> Result<(String, String), SettingError> {
    // On a terminal tapline would seem to hang.
    let text = match io::stdin() {
        input if input.is_terminal() => Err(io::Error::other("it is a terminal")),
        input => text::read_stream(input, MAX_MIB),
    };
    let text = text.map_err(|error| {
        SettingError(format!("cannot read a diff from standard input: {error}; pipe `git diff` into tapline"))
    })?;
    Ok(("standard input".into(), text))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIFF: &str = "diff --git a/src/My a.c b/src/My a.c\nindex 1..2 100644\n--- a/src/My a.c\t\n+++ b/src/My a.c\t\n\
        @@ -1,4 +1,4 @@ int f()\n one\n--- a comment\n+++ i;\n\n three\n@@ -9 +9,2 @@\n nine\n+ten\n\
        \\ No newline at end of file\ndiff --git a/old b/new\nrename from old\nrename to new\n\
        diff --git a/a.c b/a.c\n--- /dev/null\n+++ \"b/\\303\\244.c\"\n@@ -0,0 +1 @@\n+new\n\
        --- a/gone.c\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n\
        --- lib\\b.c\t(revision 1)\n+++ lib\\b.c\t(working copy)\n@@ -3,0 +4 @@\n+four\n\n\n";

    fn added(text: &str, roots: &[&str], path: &str) -> Option<Vec<u32>> {
        let roots = roots.iter().map(|root| root.to_string()).collect();
        let diff = AddedLines::new(String::new(), roots, unified::added_lines(text).unwrap());
        diff.file_for(path).map(|file| file.lines.clone())
    }

    #[test]
    fn lines_that_look_like_headers_stay_in_their_hunk() {
        for text in [DIFF.to_string(), DIFF.replace('\n', "\r\n")] {
            assert_eq!(added(&text, &[], r"C:\p\SRC\my a.c").unwrap(), [2, 10]);
            assert_eq!(added(&text, &[], "/p/ä.c").unwrap(), [1]);
            assert_eq!(added(&text, &[], "/p/lib/b.c").unwrap(), [4]);
            assert_eq!(added(&text, &[], "/p/glib/b.c"), None);
        }
    }

    #[test]
    fn with_a_root_the_whole_path_must_fit() {
        assert_eq!(added(DIFF, &["/p/"], "/p/lib/b.c").unwrap(), [4]);
        assert_eq!(added(DIFF, &["/p/"], "/p/x/lib/b.c"), None);
    }

    #[cfg(unix)]
    #[test]
    fn names_that_differ_in_case_are_different_files_on_linux() {
        let text = "--- a/Foo.c\n+++ b/Foo.c\n@@ -0,0 +1 @@\n+x\n--- a/foo.c\n+++ b/foo.c\n@@ -1,0 +2 @@\n+x\n";
        let lines = ["/p/Foo.c", "/p/foo.c", "/p/FOO.c"].map(|path| added(text, &[], path));
        assert_eq!(lines, [Some(vec![1]), Some(vec![2]), None]);
    }
}
