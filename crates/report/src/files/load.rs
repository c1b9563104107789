//! Reading a result, whatever its file is called.

use std::path::{Path, PathBuf};

use tapline_core::text;
use tapline_model::store::{self, Import};
use tapline_model::{Report, Result};

use crate::{leakdiag, occ};

const IMPORTS: [Import; 2] = [
    Import {
        starts_like: |start| leakdiag::starts_like(text::decode(start, None).trim_start()),
        read: leakdiag::read,
        opener: b'<',
    },
    Import { starts_like: occ::cov::starts_like, read: occ::cov::read, opener: occ::cov::OPENER },
];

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
    store::load(path, &IMPORTS)
}
