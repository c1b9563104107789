//! Reading a result, whatever its file is called.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{json, limits, validate};
use crate::{Error, Report, Result};

/// How much of a file tells what it is.
const START_BYTES: u64 = 4096;

/// Another tool's format, which can be read as a result.
pub struct Import {
    /// Whether a file that starts with these bytes has this format.
    pub starts_like: fn(&[u8]) -> bool,
    pub read: fn(&Path, &[u8]) -> Result<Report>,
    /// The byte that each entry starts with, by which entries are counted before they are parsed.
    pub opener: u8,
}

/// Reads a result of tapline's, or a file in one of the `imports`.
pub fn load(path: &Path, imports: &[Import]) -> Result<Report> {
    let unreadable = |cause| Error::Read { path: path.to_owned(), cause };
    let file = File::open(path).map_err(unreadable)?;
    let mut bytes = Vec::new();
    (&file).take(START_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.is_empty() {
        return Err(Error::Truncated { path: path.to_owned() });
    }
    let mut report = if json::starts_like(&bytes) {
        json::read(path, &bytes, &file)?
    } else {
        let import = imports.iter().find(|import| (import.starts_like)(&bytes));
        let import = import.ok_or_else(|| Error::Foreign { path: path.to_owned() })?;
        limits::check_size(path, file.metadata().map_or(0, |metadata| metadata.len()))?;
        // A pipe has no length to ask for.
        (&file).take(limits::MAX_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
        limits::check_content(path, &bytes, import.opener)?;
        (import.read)(path, &bytes)?
    };
    validate::complete(&mut report, path)?;
    validate::check(&report, path)?;
    Ok(report)
}
