//! Which modules, source files and lines count.

mod diff;
mod exclusions;
pub mod objects;
mod pattern;
mod unified;

pub use diff::AddedLines;
pub use exclusions::{Counts, exclude, what_counts};
pub use pattern::{Filter, LinePattern, Pattern};

/// A setting that cannot be used. The message names it and says how to mend it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(crate) String);
