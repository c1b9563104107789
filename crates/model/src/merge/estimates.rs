//! The lines of a function that has no code are an estimate. Once any build has code for it they must go, or those that
//! the build lacks would be missed for ever.

use std::collections::BTreeMap;

use tapline_core::paths;

use crate::{Coverage, CoveredFile, CoveredFunction};

/// Its first and its last line.
pub fn extent(function: &CoveredFunction) -> (u32, u32) {
    (function.line, function.end_line.unwrap_or(0).max(function.line))
}

/// Returns whether there were any to drop.
pub fn drop_estimates(coverage: &mut Coverage) -> bool {
    // For each source, whether each function that some entry lacks has code in another.
    let mut estimates = BTreeMap::<String, BTreeMap<(u32, u32), bool>>::new();
    let files = || coverage.modules.iter().flat_map(|module| &module.files);
    for file in files() {
        for function in file.functions.iter().filter(|function| function.no_code) {
            estimates.entry(paths::key(&file.path).into_owned()).or_default().insert(extent(function), false);
        }
    }
    for file in files() {
        let Some(extents) = estimates.get_mut(&*paths::key(&file.path)) else { continue };
        let evidence = Evidence::of(file);
        extents.iter_mut().for_each(|(&extent, has_code)| *has_code |= evidence.has_code(extent));
    }
    let mut has_dropped = false;
    for file in coverage.modules.iter_mut().flat_map(|module| &mut module.files) {
        let Some(extents) = estimates.get(&*paths::key(&file.path)) else { continue };
        let dropped = file.functions.extract_if(.., |it| it.no_code && extents[&extent(it)]);
        let dropped = Extents::new(dropped.map(|function| extent(&function)));
        file.missed.retain(|&line| !dropped.contains(line));
        // The first line of a lambda is also that of a statement which may have run.
        file.branches.retain(|branch| !dropped.contains(branch.line) || file.hit.binary_search(&branch.line).is_ok());
        has_dropped |= !dropped.0.is_empty();
    }
    has_dropped
}

/// Ranges of lines that neither overlap nor are out of order.
struct Extents(Vec<(u32, u32)>);

impl Extents {
    fn new(extents: impl Iterator<Item = (u32, u32)>) -> Extents {
        let mut extents = Vec::from_iter(extents);
        extents.sort_unstable();
        extents.dedup_by(|next, kept| (next.0 <= kept.1).then(|| kept.1 = kept.1.max(next.1)).is_some());
        Extents(extents)
    }

    fn contains(&self, line: u32) -> bool {
        self.0.get(self.0.partition_point(|extent| extent.1 < line)).is_some_and(|extent| extent.0 <= line)
    }
}

/// What one entry has code for.
struct Evidence {
    functions: Vec<u32>,
    hit: Vec<u32>,
}

impl Evidence {
    fn of(file: &CoveredFile) -> Evidence {
        let mut functions = Vec::from_iter(file.functions.iter().filter(|it| !it.no_code).map(|it| it.line));
        functions.sort_unstable();
        Evidence { functions, hit: file.hit.clone() }
    }

    /// Under a diff a function's lines may be there without it. Its first and last may be shared with other code.
    fn has_code(&self, (first, last): (u32, u32)) -> bool {
        let any = |lines: &[u32], first: u32, last: u32| {
            lines.get(lines.partition_point(|&line| line < first)).is_some_and(|&line| line <= last)
        };
        any(&self.functions, first, last) || any(&self.hit, first.saturating_add(1), last.saturating_sub(1))
    }
}
