//! The operating system's names for processes and threads.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::paths::file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pid(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(pub u32);

impl Pid {
    /// How gaps and messages name a process. `program` is empty if it is unknown.
    pub fn named(self, program: &str) -> String {
        if program.is_empty() { format!("process {self}") } else { format!("{} (process {self})", file_name(program)) }
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
