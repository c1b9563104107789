//! Merges, diffs and exports.
