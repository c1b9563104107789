//! What can go wrong with an export.

use crate::{Format, Part};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] tapline_model::Error),
    #[error("the {format} export needs {part}, which this result does not hold; make one with `tapline {}` or `tapline check`", part.command())]
    NothingToExport { format: Format, part: Part },
}
