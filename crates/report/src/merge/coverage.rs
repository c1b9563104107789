//! Uniting coverage: what ran anywhere has run.

use std::collections::{BTreeMap, BTreeSet};

use tapline_core::{Gap, GapKind, paths};

use crate::model::{Branch, Coverage, CoveredFile, CoveredModule};

const DIFFERED: &str = "differed between the merged results, so their line numbers may not match";

/// Entries for one source stay apart in a merged result if its text or its jumps differed. Uniting them is left to
/// [`by_source_file`], so that merging loses nothing and can be done in any order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    path: String,
    checksum: Option<String>,
    jumps: Vec<Shape>,
}

/// The line, the index and the number of ways.
type Shape = (u32, u32, usize);

fn shapes(branches: &[Branch]) -> Vec<Shape> {
    branches.iter().map(|branch| (branch.line, branch.index, branch.ways.len())).collect()
}

#[derive(Default)]
pub struct Union {
    /// By the key of the path: its spelling, and the files.
    modules: BTreeMap<String, (String, BTreeMap<Version, CoveredFile>)>,
    traps: u64,
}

impl Union {
    pub fn add(&mut self, coverage: Coverage) {
        self.traps = self.traps.max(coverage.traps);
        for module in coverage.modules {
            let key = paths::key(&module.path).into_owned();
            let (spelling, files) = self.modules.entry(key).or_insert_with(|| (module.path.clone(), BTreeMap::new()));
            respell(spelling, &module.path);
            for mut file in module.files {
                file.branches.sort_by_key(|branch| (branch.line, branch.index));
                let path = paths::key(&file.path).into_owned();
                let version = Version { path, checksum: file.checksum.clone(), jumps: shapes(&file.branches) };
                let united = files
                    .entry(version)
                    .or_insert_with(|| CoveredFile { branches: file.branches.clone(), ..blank(&file) });
                unite_ways(&mut united.branches, &file.branches);
                unite_all_but_ways(united, &file);
            }
        }
    }

    pub fn finish(self) -> Coverage {
        let modules = self
            .modules
            .into_values()
            .map(|(path, files)| CoveredModule { path, files: files.into_values().collect() });
        Coverage { modules: modules.collect(), traps: self.traps, system_files: 0 }
    }
}

pub(crate) fn by_source_file(coverage: &Coverage) -> Vec<CoveredFile> {
    let unite = |versions: Vec<&CoveredFile>| {
        let mut united = blank(versions[0]);
        versions.iter().for_each(|version| unite_all_but_ways(&mut united, version));
        united.checksum = versions.iter().filter_map(|version| version.checksum.clone()).min();
        united.branches = branches_of(&versions);
        united
    };
    versions_by_path(coverage).map(unite).collect()
}

pub fn version_gaps(coverage: &Coverage) -> Vec<Gap> {
    let gap = |versions: Vec<&CoveredFile>| {
        let checksums: BTreeSet<_> = versions.iter().filter_map(|version| version.checksum.as_ref()).collect();
        let path = versions.iter().map(|version| &version.path).min().filter(|_| checksums.len() > 1)?;
        Some(Gap::new(GapKind::Source, path, DIFFERED).with_remedy("merge only results of the same revision"))
    };
    versions_by_path(coverage).filter_map(gap).collect()
}

pub fn is_about_versions(gap: &Gap) -> bool {
    gap.kind == GapKind::Source && gap.problem == DIFFERED
}

fn versions_by_path(coverage: &Coverage) -> impl Iterator<Item = Vec<&CoveredFile>> {
    let mut by_path = BTreeMap::<_, Vec<&CoveredFile>>::new();
    for file in coverage.modules.iter().flat_map(|module| &module.files) {
        by_path.entry(paths::key(&file.path)).or_default().push(file);
    }
    by_path.into_values()
}

/// Where builds compiled a line to the same jumps, those are united. Where they did not, nothing tells which jump
/// stands for which, so the jumps of each build count on their own.
fn branches_of(versions: &[&CoveredFile]) -> Vec<Branch> {
    let sorted = |version: &CoveredFile| {
        let mut branches = version.branches.clone();
        branches.sort_by_key(|branch| (branch.line, branch.index));
        branches
    };
    let mut branches = match versions {
        [only] => sorted(only),
        _ => {
            let mut by_shape = BTreeMap::<Vec<Shape>, Vec<Branch>>::new();
            for version in versions {
                for of_line in sorted(version).chunk_by(|a, b| a.line == b.line) {
                    unite_ways(by_shape.entry(shapes(of_line)).or_insert_with(|| of_line.to_vec()), of_line);
                }
            }
            by_shape.into_values().flatten().collect()
        }
    };
    for of_line in branches.chunk_by_mut(|a, b| a.line == b.line) {
        of_line.iter_mut().zip(0..).for_each(|(branch, index)| branch.index = index);
    }
    branches
}

fn blank(file: &CoveredFile) -> CoveredFile {
    CoveredFile { path: file.path.clone(), checksum: file.checksum.clone(), ..CoveredFile::default() }
}

/// The least spelling wins, which favours one with capitals over one that a linker put in lower case.
fn respell(spelling: &mut String, other: &str) {
    if other < spelling.as_str() {
        other.clone_into(spelling);
    }
}

fn unite_ways(united: &mut [Branch], of_same_shape: &[Branch]) {
    for (branch, other) in united.iter_mut().zip(of_same_shape) {
        branch.ways.iter_mut().zip(&other.ways).for_each(|(way, &other)| *way = other.max(*way));
    }
}

// Each list is two sorted runs after it is extended, which the standard sort merges in linear time.
fn unite_all_but_ways(united: &mut CoveredFile, other: &CoveredFile) {
    respell(&mut united.path, &other.path);
    united.approximate |= other.approximate;

    for (lines, more) in [(&mut united.hit, &other.hit), (&mut united.missed, &other.missed)] {
        lines.extend(more);
        lines.sort();
        lines.dedup();
    }
    let mut hit = united.hit.iter().peekable();
    united.missed.retain(|line| {
        while hit.next_if(|&earlier| earlier < line).is_some() {}
        hit.peek() != Some(&line)
    });

    // What ran sorts first among its equals, and so is the one that stays.
    united.functions.extend(other.functions.iter().cloned());
    united.functions.sort_by(|a, b| (a.line, &a.name, !a.hit).cmp(&(b.line, &b.name, !b.hit)));
    united.functions.dedup_by(|a, b| (a.line, &a.name) == (b.line, &b.name));

    let sites = &mut united.allocation_sites;
    sites.extend(other.allocation_sites.iter().cloned());
    sites.sort_by(|a, b| (a.line, a.index, &a.allocator, !a.ran).cmp(&(b.line, b.index, &b.allocator, !b.ran)));
    sites.dedup_by(|a, b| (a.line, a.index, &a.allocator) == (b.line, b.index, &b.allocator));
}
