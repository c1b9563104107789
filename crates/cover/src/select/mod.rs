//! Which modules, source files and lines count.

mod diff;
mod exclusions;
mod pattern;
mod substitution;

pub use diff::AddedLines;
pub use exclusions::{Counts, what_counts};
pub use pattern::{Filter, LinePattern, Pattern};
pub use substitution::Substitution;

/// A setting that cannot be used. The message names it and says how to mend it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(crate) String);

/// Paths come from both systems, so they are compared as text with one kind of slash.
fn forward_slashes(path: &str) -> String {
    path.replace('\\', "/")
}
