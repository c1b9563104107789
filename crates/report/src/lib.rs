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
mod root;
#[cfg(test)]
mod samples;
pub mod source;
mod store;
mod text;

pub use diff::{Diff, DiffFormat};
pub use error::{Error, Result};
pub use export::{Destination, Export, Format, Options, Part};
pub use merge::{Build, Merger, map_paths, merge, unite_builds};
pub use store::{
    Output, Saved, load, load_all, load_each, rehearse, replace_file, result_in, snapshots_in, write_file,
};
pub use text::summary;
