//! Paths recorded on the machine that built a binary, which may have run the other system.

pub use tapline_core::paths::is_absolute;
use tapline_core::paths::{SLASHES, has_drive};

pub fn file_name(path: &str) -> &str {
    path.rsplit(SLASHES).next().unwrap_or(path)
}

/// Joins `parts`, from the last absolute one on, and resolves `.` and `..`. Windows paths get backslashes.
pub fn join(parts: &[&str]) -> String {
    let parts = &parts[parts.iter().rposition(|part| is_absolute(part)).unwrap_or(0)..];
    let first = parts.first().copied().unwrap_or_default();
    let (root, separator) = match first.as_bytes() {
        [b'\\', b'\\', ..] => (r"\\", "\\"),
        [b'\\', ..] => ("\\", "\\"),
        [b'/', ..] => ("/", "/"),
        _ if has_drive(first) => ("", "\\"),
        _ => ("", "/"),
    };
    let mut names: Vec<&str> = Vec::new();
    for name in parts.iter().flat_map(|part| part.split(SLASHES)) {
        match (name, names.last()) {
            ("" | ".", _) => {}
            ("..", None) if !root.is_empty() => {}
            ("..", Some(last)) if has_drive(last) => {}
            ("..", Some(&last)) if last != ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    root.to_owned() + &names.join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_of_both_systems_are_joined_on_either() {
        assert_eq!(join(&["/build", "../src", "./a.c"]), "/src/a.c");
        assert_eq!(join(&["/build", "/usr/include", "stdio.h"]), "/usr/include/stdio.h");
        assert_eq!(join(&["C:/build", r"..\..\src", "a.c"]), r"C:\src\a.c");
        assert_eq!(join(&["/build", r"\\host\share\a.c"]), r"\\host\share\a.c");
        assert_eq!(join(&["./csu", "../sysdeps", "start.S"]), "sysdeps/start.S");
        assert_eq!(join(&["", "../../a.c"]), "../../a.c");
    }
}
