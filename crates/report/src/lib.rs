//! The result model, and everything that is made from it: merges, diffs and exports.
#![forbid(unsafe_code)]

mod diff;
mod error;
mod export;
mod html;
mod leakdiag;
mod merge;
pub mod model;
pub mod occ;
pub mod paths;
#[cfg(test)]
mod samples;
pub mod source;
mod store;
mod table;
mod text;

pub use diff::{Diff, DiffFormat};
pub use error::{Error, Result};
pub use export::{Destination, Export, Format, Options, Part};
pub use merge::{PathMapping, map_paths, merge};
pub use store::{Output, load, load_all, rehearse, save, write_file};
pub use text::summary;
