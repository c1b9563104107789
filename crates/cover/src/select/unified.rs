//! Reading a unified diff. Any text may stand between its hunks, but a hunk is never passed over: its lines would
//! then not count, and coverage would look better than it is.

use std::collections::{BTreeMap, BTreeSet};

use tapline_core::paths::forward_slashes;

/// Names have forward slashes.
pub type LinesByName = BTreeMap<String, BTreeSet<u32>>;

pub fn added_lines(text: &str) -> Result<LinesByName, String> {
    let mut files = LinesByName::new();
    let mut lines = text.lines().zip(1usize..).peekable();
    // A change of nothing but names and modes has no hunks.
    let (mut name, mut is_diff) = (None, text.trim().is_empty());
    while let Some((line, number)) = lines.next() {
        is_diff |= line.starts_with("diff --git ") || line.starts_with("@@ -");
        if let Some(old) = line.strip_prefix("--- ")
            && let Some((new, _)) = lines.next_if(|(next, _)| next.starts_with("+++ "))
        {
            name = Some(name_after(&name_in(old), &name_in(&new["+++ ".len()..])));
        } else if line.starts_with("diff -") {
            name = None;
        } else if line.starts_with("@@@") {
            return Err(format!("line {number} compares a merge with several parents at once, rather than with one"));
        } else if line.starts_with("@@ -") {
            let name = name.clone().ok_or_else(|| format!("the hunk on line {number} is of no file"))?;
            let added = hunk(line, &mut lines.by_ref().map(|(line, _)| line));
            let runs_over = lines.peek().is_some_and(|(next, _)| next.starts_with('+'));
            let added = added.filter(|_| !runs_over);
            let added = added.ok_or_else(|| format!("the hunk on line {number} is not as long as it says"))?;
            files.entry(name).or_default().extend(added);
        }
    }
    files.retain(|_, lines| !lines.is_empty());
    if is_diff { Ok(files) } else { Err("it has no hunk".into()) }
}

/// Takes as many lines as the heading announces, and returns the numbers of those that are new.
fn hunk<'a>(heading: &str, lines: &mut impl Iterator<Item = &'a str>) -> Option<Vec<u32>> {
    let range = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        start.parse::<u32>().ok().zip(count.parse::<u32>().ok())
    };
    let (old, new) = heading.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let ((_, mut old_left), (start, count)) = (range(old)?, range(new)?);
    let (mut new_numbers, mut added) = (start..start.checked_add(count)?, Vec::new());
    while old_left > 0 || !new_numbers.is_empty() {
        match lines.next()?.bytes().next() {
            Some(b'+') => added.push(new_numbers.next()?),
            Some(b'-') => old_left = old_left.checked_sub(1)?,
            // Editors strip the space from an unchanged empty line.
            Some(b' ') | None => (old_left, _) = (old_left.checked_sub(1)?, new_numbers.next()?),
            Some(b'\\') => {}
            Some(_) => return None,
        }
    }
    Some(added)
}

/// `b/` is git's prefix, unless the old name has it too.
fn name_after(old: &str, new: &str) -> String {
    new.strip_prefix("b/").filter(|_| old != new).unwrap_or(new).trim_start_matches("./").to_owned()
}

/// A time or a revision may follow the name, after a tab.
fn name_in(header: &str) -> String {
    let name = header.split('\t').next().unwrap_or_default().trim_end();
    match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        Some(quoted) => forward_slashes(&unescape(quoted.as_bytes())),
        None => forward_slashes(name),
    }
}

/// Git writes odd names as C strings.
fn unescape(mut rest: &[u8]) -> String {
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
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
    fn a_change_of_no_line_adds_nothing() {
        for text in ["\n", "commit 1\n\ndiff --git a/a b/b\nrename from a\nrename to b\n"] {
            assert!(added_lines(text).unwrap().is_empty());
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
        assert!(added_lines("int main() {}\n").is_err());
    }
}
