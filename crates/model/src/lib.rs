//! The result of a run: what it holds, how several merge, and how it is stored. The engines fill it in, and every
//! report is made from it.
#![forbid(unsafe_code)]

mod error;
mod growth;
mod merge;
mod result;
#[cfg(any(test, feature = "samples"))]
pub mod samples;
pub mod source;
pub mod store;

pub use error::{Error, Result};
pub use growth::{Growth, LastPoint};
pub use merge::{Build, Merger, map_paths, merge, unite_builds};
pub use result::*;
