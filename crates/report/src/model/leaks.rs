//! Outstanding blocks, by the stack that allocated them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tapline_core::{Pid, Rva};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leaks {
    /// The families that were tracked.
    pub families: Vec<Family>,
    /// The kinds that fail the run.
    pub failing_kinds: Vec<Kind>,
    pub processes: Vec<LeakProcess>,
    pub modules: Vec<LeakModule>,
    pub sites: Vec<Site>,
    pub suppressed: Vec<Suppressed>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeakProcess {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub program: String,
    pub command: Vec<String>,
    /// How many allocations were seen, freed or not.
    pub allocations: u64,
    pub hooks: Vec<HookedModule>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HookedModule {
    pub module: String,
    pub functions: Vec<String>,
}

/// What it takes to resolve a module's frames later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeakModule {
    pub pid: Pid,
    pub path: String,
    pub build_id: String,
    pub base: u64,
    pub size: u64,
}

/// The blocks of one kind that one stack allocated in one process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub pid: Pid,
    pub kind: Kind,
    pub family: Family,
    pub blocks: u64,
    pub bytes: u64,
    /// 16 hex digits, the same for this stack in every snapshot and run of the same binaries.
    pub stack_id: String,
    /// The function that was called, such as `malloc`.
    pub allocator: String,
    /// The heap or pool, if the allocator takes one.
    pub heap: Option<u64>,
    /// The commonest sizes first; a long list is cut short.
    pub sizes: Vec<SizeCount>,
    /// Whether the stack was cut at the depth limit.
    pub truncated: bool,
    pub frames: Vec<Arc<Frame>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SizeCount {
    pub size: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: Option<String>,
    /// The return address, from the start of the module.
    pub offset: Option<Rva>,
    /// The return address, from the start of the function.
    pub function_offset: Option<u32>,
    /// Whether this call was inlined into the next frame.
    pub inlined: bool,
    /// Whether the code belongs to the system or a toolchain rather than to the user.
    pub system: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Nothing points at it.
    Lost,
    /// Only lost blocks point at it.
    Indirect,
    /// Only pointers into its middle lead to it.
    Possible,
    Reachable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    Crt,
    Heap,
    Virtual,
    Mpheap,
    Com,
    ComInternal,
    Custom,
}

/// What one suppression hid.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Suppressed {
    pub name: String,
    /// The file and line that it came from; `None` if it is built in.
    pub source: Option<String>,
    pub blocks: u64,
    pub bytes: u64,
}
