//! Paths as binaries and results hold them: text in the style of one system, whichever system reads it.

use std::borrow::Cow;

pub const SLASHES: [char; 2] = ['/', '\\'];

pub fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [drive, b':', ..] if drive.is_ascii_alphabetic())
}

/// On either system.
pub fn is_absolute(path: &str) -> bool {
    path.starts_with(SLASHES) || has_drive(path)
}

/// Whether the path starts with a drive, or is otherwise written as only Windows would.
pub fn is_windows(path: &str) -> bool {
    has_drive(path) || (!path.starts_with('/') && path.contains('\\'))
}

/// For what users write, in which a backslash parts folders on either system.
pub fn forward_slashes(path: &str) -> String {
    path.replace('\\', "/")
}

/// Equal for two paths that name one file: Windows minds neither letter case nor the kind of slash.
pub fn key(path: &str) -> Cow<'_, str> {
    if is_windows(path) { with_slashes(path).to_lowercase().into() } else { path.into() }
}

/// As [`forward_slashes`], but a backslash in a Linux path stays part of its name.
pub fn with_slashes(path: &str) -> Cow<'_, str> {
    if is_windows(path) { forward_slashes(path).into() } else { path.into() }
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
    if is_windows(path) { &SLASHES } else { &['/'] }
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
