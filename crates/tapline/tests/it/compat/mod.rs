//! Standing in for OpenCppCoverage and LeakDiag.

mod leakdiag;
mod occ;

use testkit::as_powershell_saves;
use testkit::prelude::*;

/// The names in a folder that hold `part`, in order.
fn names_in(dir: impl AsRef<std::path::Path>, part: &str) -> Vec<String> {
    let names = dir.as_ref().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<String> = names.filter(|name| name.contains(part)).collect();
    names.sort();
    names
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
