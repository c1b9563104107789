//! What `result.json` holds.

mod coverage;
mod leaks;

pub use coverage::*;
pub use leaks::*;
use serde::{Deserialize, Serialize};
use tapline_core::{Gap, Pid};

/// The version of the stored format that this build writes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    /// One, unless results were merged.
    pub runs: Vec<Run>,
    pub gaps: Vec<Gap>,
    pub leaks: Option<Leaks>,
    pub coverage: Option<Coverage>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Run {
    /// The version of tapline.
    pub version: String,
    /// `linux` or `windows`.
    pub system: String,
    pub command: Vec<String>,
    pub pid: Option<Pid>,
    pub attached: bool,
    /// The folder that tapline ran in, which exports take as the project's root.
    pub directory: String,
    /// Milliseconds since 1970.
    pub started_ms: u64,
    /// From the start to when this result was taken.
    pub elapsed_ms: u64,
    /// Counts from 1; `None` in a final result.
    pub snapshot: Option<u32>,
    /// As a shell would give it; `None` if the program was still running.
    pub exit_code: Option<i32>,
}
