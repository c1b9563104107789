//! The lines that a unified diff adds.

use std::path::Path;

use super::SettingError;

#[derive(Clone, Debug)]
pub struct AddedLines {}

impl AddedLines {
    /// With `root`, the diff's names lead from that folder. Without, each must be the end of one source's path.
    pub fn read(path: &Path, _root: Option<&Path>) -> Result<AddedLines, SettingError> {
        tapline_core::text::read(path, None).map_err(|error| SettingError(format!("{}: {error}", path.display())))?;
        Ok(AddedLines {})
    }
}
