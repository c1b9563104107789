//! Reading a result, whatever its file is called.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tapline_core::text;

use super::{json, limits, validate};
use crate::model::Report;
use crate::{Error, Result, leakdiag, occ};

/// How much of a file tells what it is.
const START_BYTES: u64 = 4096;

type Reader = fn(&Path, &[u8]) -> Result<Report>;

/// Every kind of file that can be loaded is told by how it starts. Also gives the byte that its entries start with.
fn reader_for(start: &[u8]) -> Option<(Reader, u8)> {
    match text::decode(start, None).trim_start() {
        text if text.starts_with('{') => Some((json::read, json::OPENER)),
        text if leakdiag::starts_like(text) => Some((leakdiag::read, b'<')),
        _ if occ::cov::starts_like(start) => Some((occ::cov::read, occ::cov::OPENER)),
        _ => None,
    }
}

/// For files that are to be compared.
pub fn load_all(paths: &[PathBuf]) -> Result<Vec<Report>> {
    let mut reports = paths.iter().map(|path| load(path)).collect::<Result<Vec<_>>>()?;
    leakdiag::line_up(&mut reports);
    Ok(reports)
}

/// For files that are to be merged: each is handed over before the next is read. Only LeakDiag's logs wait until the
/// end, since the time of each depends on the others.
pub fn load_each(paths: &[PathBuf], mut take: impl FnMut(Report)) -> Result<()> {
    let mut logs = Vec::new();
    for path in paths {
        match load(path)? {
            log if leakdiag::is_log(&log) => logs.push(log),
            report => take(report),
        }
    }
    leakdiag::line_up(&mut logs);
    logs.into_iter().for_each(take);
    Ok(())
}

pub fn load(path: &Path) -> Result<Report> {
    let unreadable = |cause| Error::Read { path: path.to_owned(), cause };
    let file = File::open(path).map_err(unreadable)?;
    let mut bytes = Vec::new();
    (&file).take(START_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.is_empty() {
        return Err(Error::Truncated { path: path.to_owned() });
    }
    let (reader, opener) = reader_for(&bytes).ok_or_else(|| Error::Foreign { path: path.to_owned() })?;
    limits::check_size(path, file.metadata().map_or(0, |metadata| metadata.len()))?;
    // A pipe has no length to ask for.
    (&file).take(limits::MAX_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    limits::check_content(path, &bytes, opener)?;
    let mut report = reader(path, &bytes)?;
    validate::complete(&mut report, path);
    validate::check(&report, path)?;
    Ok(report)
}
