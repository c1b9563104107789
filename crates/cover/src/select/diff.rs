//! The lines that a unified diff adds.

use std::collections::BTreeMap;
use std::path::Path;

use diffy::Line;
use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};

use super::{SettingError, forward_slashes};

#[derive(Clone, Debug)]
pub struct AddedLines {
    /// The diff's own name.
    pub(crate) origin: String,
    /// Each in the form of `comparable`, with a slash at its end.
    roots: Vec<String>,
    /// By the comparable name.
    files: BTreeMap<String, AddedFile>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AddedFile {
    pub name: String,
    /// Ascending.
    pub lines: Vec<u32>,
}

impl AddedLines {
    /// With `root`, the diff's names lead from that folder. Without, each must be the end of one source's path.
    pub fn read(path: &Path, root: Option<&Path>) -> Result<AddedLines, SettingError> {
        let origin = path.display().to_string();
        let text = tapline_core::text::read(path, None)
            .map_err(|error| SettingError(format!("cannot read the diff {origin}: {error}")))?;
        let files = parse(&text).map_err(|why| {
            SettingError(format!("{origin} is not a unified diff: {why}; make it with `git diff` or `diff -u`"))
        })?;
        let spellings = root.into_iter().flat_map(|root| [Some(root.into()), dunce::canonicalize(root).ok()]).flatten();
        let roots = spellings.map(|root| format!("{}/", comparable(&root.to_string_lossy()).trim_end_matches('/')));
        Ok(AddedLines { origin, roots: roots.collect(), files })
    }

    /// The file of the diff that is the source at `path`. The longest name that fits wins.
    pub(crate) fn file_for(&self, path: &str) -> Option<&AddedFile> {
        let path = comparable(path);
        if !self.roots.is_empty() {
            return self.roots.iter().find_map(|root| self.files.get(path.strip_prefix(root)?));
        }
        let starts = [0].into_iter().chain(path.match_indices('/').map(|(slash, _)| slash + 1));
        starts.into_iter().find_map(|start| self.files.get(&path[start..]))
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &AddedFile> {
        self.files.values()
    }
}

fn comparable(path: &str) -> String {
    forward_slashes(path).to_lowercase()
}

fn parse(text: &str) -> Result<BTreeMap<String, AddedFile>, String> {
    let mut files = BTreeMap::<String, AddedFile>::new();
    // Git quotes a backslash; other tools write Windows paths as they are.
    let tidy = |line: &str| if line.contains('"') { format!("{line}\n") } else { forward_slashes(line) + "\n" };
    let is_header = |line: &str| line.starts_with("--- ") || line.starts_with("+++ ");
    let text: String =
        text.lines().map(|line| if is_header(line) { tidy(line) } else { format!("{line}\n") }).collect();
    // A change of nothing, or of nothing but names and modes, has no hunks.
    if text.trim().is_empty() || text.starts_with("diff --git ") && !text.contains("\n@@ ") {
        return Ok(files);
    }
    for patch in PatchSet::parse(&text, ParseOptions::unidiff()) {
        let patch = patch.map_err(|error| error.to_string())?;
        let name = match patch.operation() {
            FileOperation::Delete(_) => continue,
            FileOperation::Create(name) => name.strip_prefix("b/").unwrap_or(name),
            FileOperation::Modify { original: old, modified: new }
            | FileOperation::Rename { from: old, to: new }
            | FileOperation::Copy { from: old, to: new } => {
                new.strip_prefix("b/").filter(|_| old != new).unwrap_or(new)
            }
        };
        let name = name.trim_start_matches("./");
        let file = files.entry(comparable(name)).or_insert_with(|| AddedFile { name: name.into(), lines: Vec::new() });
        for hunk in patch.patch().as_text().into_iter().flat_map(|text| text.hunks()) {
            let kept = hunk.lines().iter().filter(|line| !matches!(line, Line::Delete(_)));
            let added = kept.enumerate().filter(|(_, line)| matches!(line, Line::Insert(_)));
            file.lines.extend(added.map(|(index, _)| hunk.new_range().start().saturating_add(index) as u32));
        }
        file.lines.sort();
    }
    files.retain(|_, file| !file.lines.is_empty());
    Ok(files)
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
        AddedLines { origin: String::new(), roots, files: parse(text).unwrap() }
            .file_for(path)
            .map(|it| it.lines.clone())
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

    #[test]
    fn an_empty_diff_adds_nothing_and_other_text_is_refused() {
        assert!(parse("\n").unwrap().is_empty());
        assert!(parse("int main() {}\n").is_err());
        assert!(parse("--- a/a.c\n+++ b/a.c\n@@ -1,5 +1,9 @@\n one\n").is_err());
    }
}
