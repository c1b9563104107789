//! How much tapline is prepared to load.

use std::path::Path;

use crate::grouped;
use crate::{Error, Result};

pub const MAX_BYTES: u64 = 2 << 30;
/// An empty entry takes a few bytes in a file and a hundred in memory, so the size alone does not bound the memory.
const MAX_ENTRIES: u64 = 20_000_000;
const MAX_FRAMES: usize = 10_000;

pub fn check_size(path: &Path, bytes: u64) -> Result<()> {
    check(path, bytes <= MAX_BYTES, format!("{} GiB", MAX_BYTES >> 30))
}

pub fn check_entries(path: &Path, entries: u64) -> Result<()> {
    check(path, entries <= MAX_ENTRIES, format!("{} entries", grouped(MAX_ENTRIES)))
}

pub fn check_depth(path: &Path, frames: usize) -> Result<()> {
    check(path, frames <= MAX_FRAMES, format!("{MAX_FRAMES} frames in a stack"))
}

/// Needs no parsing. `opener` is the byte that each entry of the format starts with.
pub fn check_content(path: &Path, bytes: &[u8], opener: u8) -> Result<()> {
    check_size(path, bytes.len() as u64)?;
    check_entries(path, bytes.iter().filter(|&&byte| byte == opener).count() as u64)
}

fn check(path: &Path, is_within: bool, limit: String) -> Result<()> {
    if is_within { Ok(()) } else { Err(Error::TooLarge { path: path.to_owned(), limit }) }
}
