//! Which lines, functions and branches ran.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// By path. Reports unite a source file's entries across modules.
    pub modules: Vec<CoveredModule>,
    /// How often the targets stopped at a probe.
    pub traps: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoveredModule {
    pub path: String,
    pub files: Vec<CoveredFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoveredFile {
    pub path: String,
    /// Of the source text at the time of the run, whatever its encoding and line ends; `None` if it was missing.
    pub checksum: Option<String>,
    /// Whether some of its code was optimized.
    pub approximate: bool,
    /// Line numbers, ascending.
    pub hit: Vec<u32>,
    pub missed: Vec<u32>,
    pub functions: Vec<CoveredFunction>,
    pub branches: Vec<Branch>,
    /// Calls to allocators, found by `check`.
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
