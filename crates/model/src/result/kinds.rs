//! The two ways in which blocks are sorted: by what points at them, and by who allocated them.

use std::fmt;

use serde::{Deserialize, Serialize};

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

impl Kind {
    pub const ALL: [Kind; 4] = [Kind::Lost, Kind::Indirect, Kind::Possible, Kind::Reachable];

    /// As it is stored and typed.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Lost => "lost",
            Kind::Indirect => "indirect",
            Kind::Possible => "possible",
            Kind::Reachable => "reachable",
        }
    }

    /// Completes "800 bytes in 1 block ...".
    pub fn phrase(self) -> &'static str {
        match self {
            Kind::Lost => "lost",
            Kind::Indirect => "indirectly lost",
            Kind::Possible => "possibly lost",
            Kind::Reachable => "still reachable",
        }
    }

    /// Whether the program has certainly lost its way to such a block.
    pub fn is_leak(self) -> bool {
        matches!(self, Kind::Lost | Kind::Indirect)
    }
}

impl Family {
    pub const ALL: [Family; 7] =
        [Family::Crt, Family::Heap, Family::Virtual, Family::Mpheap, Family::Com, Family::ComInternal, Family::Custom];

    /// As it is stored and typed.
    pub fn name(self) -> &'static str {
        match self {
            Family::Crt => "crt",
            Family::Heap => "heap",
            Family::Virtual => "virtual",
            Family::Mpheap => "mpheap",
            Family::Com => "com",
            Family::ComInternal => "com-internal",
            Family::Custom => "custom",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
