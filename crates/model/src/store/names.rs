//! What the results in an output folder are called.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

pub const RESULT: &str = "result.json";

pub fn snapshot(number: u32) -> String {
    format!("snapshot-{number}.json")
}

pub fn snapshot_number(name: &str) -> Option<u32> {
    name.strip_prefix("snapshot-")?.strip_suffix(".json")?.parse().ok()
}

pub fn archive(number: u64) -> String {
    format!("earlier-{number}")
}

pub fn archive_number(name: &str) -> Option<u32> {
    name.strip_prefix("earlier-")?.parse().ok()
}

pub fn result_in(folder: &Path) -> PathBuf {
    folder.join(RESULT)
}

/// Oldest first.
pub fn snapshots_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = folder.read_dir().map_err(|cause| Error::Read { path: folder.to_owned(), cause })?;
    let mut numbered: Vec<_> =
        files.flatten().filter_map(|file| Some((snapshot_number(file.file_name().to_str()?)?, file.path()))).collect();
    numbered.sort();
    Ok(numbered.into_iter().map(|(_, path)| path).collect())
}
