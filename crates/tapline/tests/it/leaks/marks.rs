//! Checks a result against the comments in its program, such as `// @lost 100`. A `*` stands for any number of bytes.

use std::collections::BTreeMap;

use testkit::prelude::*;
use testkit::{Kind, Site};

const KINDS: [(&str, Kind); 4] =
    [("@lost", Lost), ("@indirect", Indirect), ("@possible", Possible), ("@reachable", Reachable)];

/// Each line has exactly the blocks that it is marked with, and nothing else has leaked.
#[track_caller]
pub fn check(program: &Artifact, run: &Run) {
    let path = &program.sources[0];
    let name = path.file_name().unwrap().to_str().unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    let mut expected = BTreeMap::new();
    for (number, line) in (1u32..).zip(text.lines()) {
        for pair in line.split_whitespace().collect::<Vec<_>>().windows(2) {
            if let Some((mark, _)) = KINDS.iter().find(|(mark, _)| *mark == pair[0]) {
                expected.insert((Some(number), *mark), pair[1].parse::<u64>().ok());
            }
        }
    }
    assert!(!expected.is_empty(), "{name} has no marks");

    let is_marked = |line: &u32| expected.keys().any(|(marked, _)| *marked == Some(*line));
    let own_line = |site: &Site| {
        let own = site.frames.iter().filter(|frame| frame.file.as_ref().is_some_and(|file| file.ends_with(name)));
        let lines: Vec<_> = own.filter_map(|frame| frame.line).collect();
        lines.iter().copied().find(is_marked).or(lines.first().copied())
    };
    let result = run.result();
    let mut found = BTreeMap::new();
    for site in &result.sites {
        let key = (own_line(site), KINDS.iter().find(|(_, kind)| *kind == site.kind).unwrap().0);
        if key.0.as_ref().is_some_and(is_marked) || matches!(site.kind, Lost | Indirect) {
            let total = found.entry(key).or_insert(Some(0));
            *total = total.filter(|_| expected.get(&key) != Some(&None)).map(|bytes| bytes + site.bytes);
        }
    }
    assert_eq!(found, expected, "{run}");
}

/// Runs `leaks` with `options`, and checks the result and that the program behaved as it does alone.
#[track_caller]
pub fn run_and_check(program: &Artifact, options: &str) -> Run {
    let run = program.tapline(&format!("leaks --export text {options}")).run();
    check(program, &run);
    let result = run.result();
    assert_eq!(run.code, if result.sites_of(Lost).is_empty() { 0 } else { 23 }, "{run}");
    run
}
