//! Where branches are listed. lcov 2 demands that a line with branches has run if, and only if, one of its ways was taken.
//!
//! A line can run without reaching its branches, or have only ways that could not be measured. To drop those branches
//! would raise the percentage, so they are listed on the nearest line that has a taken way. A missed line would not
//! do, because `lcov -a` may unite it with a run in which it is hit.

use std::collections::{BTreeMap, BTreeSet};

use tapline_model::{Branch, CoveredFile, Way};

use super::{Lines, nearest};

pub struct Placed {
    pub lines: Lines,
    /// For each line its branches, and for each of those whether each way was taken.
    pub blocks: BTreeMap<u32, Vec<Vec<bool>>>,
    /// A line that was given one more way, a taken one, because the file had none for branches to be listed beside.
    pub padded: Option<u32>,
}

/// The file must have a line.
pub fn place(file: &CoveredFile) -> Placed {
    let lines: Lines = file.lines().into_iter().collect();
    let numbers: Vec<u32> = lines.keys().copied().collect();
    let was_taken = |branch: &Branch| branch.ways.contains(&Way::Taken);
    let taken = file.branches.iter().filter(|branch| was_taken(branch));
    let mut with_taken_way = Vec::from_iter(BTreeSet::from_iter(taken.filter_map(|it| nearest(&file.hit, it.line))));
    let branches = || file.branches.iter().filter(|branch| !branch.ways.is_empty());
    let is_on_hit_line = |branch: &&Branch| lines.get(&branch.line) != Some(&false);
    let padded = branches().find(is_on_hit_line).and_then(|it| nearest(&file.hit, it.line));
    let padded = padded.filter(|_| with_taken_way.is_empty());
    with_taken_way.extend(padded);
    let line_for = |branch: &Branch| match lines.get(&branch.line) {
        Some(false) if !was_taken(branch) => Some(branch.line),
        _ => nearest(&with_taken_way, branch.line).or_else(|| nearest(&numbers, branch.line)),
    };
    let mut placed: Vec<_> = branches().filter_map(|branch| Some((line_for(branch)?, branch))).collect();
    // A line's own branches come first, so that they have the same numbers in the export of every run.
    placed.sort_by_key(|&(line, branch)| line != branch.line);

    let mut blocks = BTreeMap::<_, Vec<_>>::new();
    for (line, branch) in placed {
        let ways = branch.ways.iter().map(|&way| way == Way::Taken && lines[&line]);
        blocks.entry(line).or_default().push(ways.collect());
    }
    if let Some(line) = padded {
        blocks.entry(line).or_default().push(vec![true]);
    }
    Placed { lines, blocks, padded }
}
