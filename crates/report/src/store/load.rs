//! Reading a result, whatever its file is called.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tapline_core::text;

use super::validate;
use crate::model::{FORMAT, Report};
use crate::{Error, Result, leakdiag, occ};

const MAX_BYTES: u64 = 2 << 30;
/// How much of a file tells what it is.
const START_BYTES: u64 = 4096;

type Reader = fn(&Path, &[u8]) -> Result<Report>;

/// Every kind of file that can be loaded is told by how it starts.
fn reader_for(start: &[u8]) -> Option<Reader> {
    match text::decode(start, None).trim_start() {
        text if text.starts_with('{') => Some(read_json),
        text if leakdiag::starts_like(text) => Some(leakdiag::read),
        _ if occ::cov::starts_like(start) => Some(occ::cov::read),
        _ => None,
    }
}

/// For files that are to be merged or compared.
pub fn load_all(paths: &[PathBuf]) -> Result<Vec<Report>> {
    let mut reports = paths.iter().map(|path| load(path)).collect::<Result<Vec<_>>>()?;
    leakdiag::line_up(&mut reports);
    Ok(reports)
}

pub fn load(path: &Path) -> Result<Report> {
    let unreadable = |cause| Error::Read { path: path.to_owned(), cause };
    let too_large = || Error::TooLarge { path: path.to_owned(), limit: format!("{} GiB", MAX_BYTES >> 30) };
    let file = File::open(path).map_err(unreadable)?;
    let mut bytes = Vec::new();
    (&file).take(START_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.is_empty() {
        return Err(Error::Truncated { path: path.to_owned() });
    }
    let reader = reader_for(&bytes).ok_or_else(|| Error::Foreign { path: path.to_owned() })?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
        return Err(too_large());
    }
    // A pipe has no length to ask for.
    (&file).take(MAX_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(too_large());
    }
    let mut report = reader(path, &bytes)?;
    validate::complete(&mut report, path);
    validate::check(&report, path)?;
    Ok(report)
}

fn read_json(path: &Path, bytes: &[u8]) -> Result<Report> {
    /// All that every version of the format has in common.
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }

    let json = text::decode(bytes, None);
    let path = path.to_owned();
    let problem = match serde_json::from_str::<Report>(&json) {
        Ok(report) if report.format > FORMAT => return Err(Error::Newer { path, format: report.format.into() }),
        Ok(report) if report.format == 0 => return Err(Error::Foreign { path }),
        Ok(Report { runs, leaks: None, coverage: None, .. }) if runs.is_empty() => return Err(Error::Foreign { path }),
        Ok(report) => return Ok(report),
        Err(problem) => problem,
    };
    Err(match serde_json::from_str::<Versioned>(&json) {
        Ok(Versioned { format }) if format > FORMAT.into() => Error::Newer { path, format },
        Err(outer) if outer.is_eof() => Error::Truncated { path },
        Err(outer) if outer.is_data() => Error::Foreign { path },
        _ => Error::Damaged { path, problem: text::printable(&problem.to_string()).into_owned() },
    })
}
