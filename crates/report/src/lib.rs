//! The result model, and everything that is made from it: merges, diffs and exports.
#![forbid(unsafe_code)]

pub mod model;
