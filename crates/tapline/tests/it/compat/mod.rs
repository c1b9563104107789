//! Standing in for OpenCppCoverage and LeakDiag.

mod leakdiag;
mod occ;

use testkit::prelude::*;

const HOST: Toolchain = if cfg!(windows) { Pdb64 } else { Gcc };

/// The names in a folder that hold `part`, in order.
fn names_in(dir: impl AsRef<std::path::Path>, part: &str) -> Vec<String> {
    let names = dir.as_ref().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<String> = names.filter(|name| name.contains(part)).collect();
    names.sort();
    names
}

/// As PowerShell's `>` writes it.
fn as_powershell_saves(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The text between the first `start` and the `end` after it.
#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("no {start}...{end} in {text}")).0
}

fn tapline_in(dir: &Scratch, words: &str) -> Run {
    System::HOST.tapline(words).dir(dir).run()
}
