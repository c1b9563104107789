//! Which lines, functions and branches ran.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Ratio, Totals};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// By path. Reports unite a source file's entries across modules.
    pub modules: Vec<CoveredModule>,
    /// How often the targets stopped at a probe; of merged results, the most in any one.
    pub traps: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoveredModule {
    pub path: String,
    pub files: Vec<CoveredFile>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CoveredFile {
    pub path: String,
    /// The [`checksum`](crate::source::checksum) of the source at the time of the run; `None` if it was missing.
    pub checksum: Option<String>,
    /// Whether some of its code was optimized.
    #[serde(default)]
    pub approximate: bool,
    /// Line numbers, ascending.
    pub hit: Vec<u32>,
    pub missed: Vec<u32>,
    #[serde(default)]
    pub functions: Vec<CoveredFunction>,
    #[serde(default)]
    pub branches: Vec<Branch>,
    /// Calls to allocators, found by `check`.
    #[serde(default)]
    pub allocation_sites: Vec<AllocationSite>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CoveredFunction {
    pub name: String,
    pub line: u32,
    pub hit: bool,
}

/// A conditional jump or a switch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Branch {
    pub line: u32,
    /// Tells the branches of one line apart.
    pub index: u32,
    pub ways: Vec<Way>,
}

/// Ordered so that merging takes the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    NotTaken,
    /// It could not be observed.
    Unmeasured,
    Taken,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AllocationSite {
    pub line: u32,
    /// Tells the sites of one line apart.
    pub index: u32,
    pub allocator: String,
    pub ran: bool,
}

impl Coverage {
    /// One entry per source file, whatever modules it was built into, in the order of their paths.
    pub fn files(&self) -> Vec<CoveredFile> {
        crate::merge::by_source_file(self)
    }

    pub fn totals(&self) -> Totals {
        self.files().iter().map(CoveredFile::totals).sum()
    }
}

impl CoveredFile {
    pub fn totals(&self) -> Totals {
        let ways = || self.branches.iter().flat_map(|branch| &branch.ways);
        Totals {
            lines: Ratio { covered: self.hit.len() as u64, total: (self.hit.len() + self.missed.len()) as u64 },
            functions: self.functions.iter().map(|function| function.hit).collect(),
            branches: ways().filter_map(|way| way.taken()).collect(),
            unmeasured_ways: ways().filter(|way| way.taken().is_none()).count() as u64,
            allocation_sites: self.allocation_sites.iter().map(|site| site.ran).collect(),
        }
    }

    /// Every measured line in order, with whether it ran.
    pub fn lines(&self) -> Vec<(u32, bool)> {
        let hit = self.hit.iter().map(|&line| (line, true));
        let mut lines: Vec<_> = hit.chain(self.missed.iter().map(|&line| (line, false))).collect();
        lines.sort();
        lines
    }

    /// For each line that has measured ways, how many of them were taken.
    pub fn ways_by_line(&self) -> BTreeMap<u32, Ratio> {
        let mut lines = BTreeMap::<u32, Ratio>::new();
        for branch in &self.branches {
            *lines.entry(branch.line).or_default() += branch.ways.iter().filter_map(|way| way.taken()).collect();
        }
        lines.retain(|_, ways| ways.total > 0);
        lines
    }
}

impl Way {
    /// `None` if nobody knows.
    pub fn taken(self) -> Option<bool> {
        (self != Way::Unmeasured).then_some(self == Way::Taken)
    }
}
