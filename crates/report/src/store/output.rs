//! The output folder, and the other places that exports go to.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use tapline_core::GapKind;

use super::ledger::Ledger;
use super::names::{self, RESULT};
use super::platform::Readers;
use super::{atomic, json, limits, named};
use crate::model::{Report, Run};
use crate::{Destination, Error, Export, Format, Options, Result, leakdiag};

pub struct Output {
    folder: PathBuf,
    ledger: Ledger,
    has_stale_snapshots: AtomicBool,
}

/// A result on disk.
pub struct Saved {
    pub path: PathBuf,
    /// Why tapline will refuse to load it. It is written all the same, since other tools can read it.
    pub excess: Option<Error>,
}

impl Output {
    /// Makes the folder, and fails if the result or one of the exports could not be written.
    pub fn open(folder: &Path, exports: &[Export]) -> Result<Output> {
        let output =
            Output { folder: folder.to_owned(), ledger: Ledger::of(folder), has_stale_snapshots: false.into() };
        let rehearse_in = |folder: &Path| atomic::rehearse(&folder.join(RESULT)).map_err(Error::writing(folder));
        output.ledger.claim(RESULT)?;
        output.ledger.rehearse()?;
        atomic::remove_stale_drafts(folder);
        rehearse_in(folder)?;
        for export in exports {
            match &export.destination {
                Destination::Folder => output.ledger.claim(export.format.default_name())?,
                Destination::Path(path) if export.is_series() => rehearse_in(path)?,
                Destination::Path(path) => named::rehearse(path)?,
                Destination::Stdout => {}
            }
        }
        Ok(output)
    }

    /// A new series starts. The snapshots of the last one go as soon as there is something to replace them, because
    /// `snapshot-*.json` would otherwise mix the two.
    pub fn begin_run(&self) {
        self.has_stale_snapshots.store(true, Ordering::Relaxed);
    }

    /// The next number whose name no file of the user's has taken.
    pub fn snapshot_after(&self, last: u32) -> u32 {
        (last + 1..u32::MAX).find(|&number| self.ledger.claim(&names::snapshot(number)).is_ok()).unwrap_or(u32::MAX)
    }

    /// Writes `snapshot-N.json` for a snapshot, else `result.json`.
    pub fn save(&self, report: &Report) -> Result<Saved> {
        match report.runs.first().and_then(|run| run.snapshot) {
            Some(number) => self.save_as(&names::snapshot(number), report),
            None => self.save_result(report),
        }
    }

    pub fn save_result(&self, report: &Report) -> Result<Saved> {
        self.save_as(RESULT, report)
    }

    /// Returns the file that was written, or the first of a series, unless it was standard output.
    pub fn export(&self, export: &Export, report: &Report, options: &Options) -> Result<Option<PathBuf>> {
        // No other export holds addresses.
        let readers = if export.format == Format::Leakdiag { readers_of_addresses(report) } else { Readers::Usual };
        let Some(leaks) = report.leaks.as_ref().filter(|_| export.is_series()) else {
            let bytes = export.format.render(report, options)?;
            return self.deliver(&export.destination, export.format.default_name(), &bytes, readers);
        };
        let mut first = None;
        for (name, log) in leakdiag::logs(report, leaks) {
            let path = match &export.destination {
                Destination::Path(folder) => self.replace(folder.join(name), &log, readers)?,
                _ => self.write_own(&name, &log, readers)?,
            };
            first.get_or_insert(path);
        }
        Ok(first)
    }

    /// Writes any content into the folder.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        self.write_own(name, bytes, Readers::Usual)
    }

    fn deliver(
        &self,
        destination: &Destination,
        name: &str,
        bytes: &[u8],
        readers: Readers,
    ) -> Result<Option<PathBuf>> {
        match destination {
            Destination::Folder => self.write_own(name, bytes, readers).map(Some),
            Destination::Path(path) => {
                self.list_if_in_folder(path, bytes);
                named::write(path, bytes, readers).map(|()| Some(path.clone()))
            }
            Destination::Stdout => {
                named::pour(io::stdout(), bytes).map(|()| None).map_err(Error::writing(Path::new("to standard output")))
            }
        }
    }

    fn save_as(&self, name: &str, report: &Report) -> Result<Saved> {
        let bytes = json::write(report);
        let path = self.write_own(name, &bytes, readers_of_addresses(report))?;
        if self.has_stale_snapshots.swap(false, Ordering::Relaxed) {
            self.ledger.remove(|other| other != name && names::snapshot_number(other).is_some());
        }
        Ok(Saved { excess: limits::check_content(&path, &bytes, json::OPENER).err(), path })
    }

    fn write_own(&self, name: &str, bytes: &[u8], readers: Readers) -> Result<PathBuf> {
        let path = self.folder.join(name);
        self.ledger.claim(name)?;
        self.ledger.add(name, bytes);
        atomic::replace(&path, bytes, readers).map_err(Error::writing(&path))?;
        Ok(path)
    }

    fn replace(&self, path: PathBuf, bytes: &[u8], readers: Readers) -> Result<PathBuf> {
        self.list_if_in_folder(&path, bytes);
        atomic::replace(&path, bytes, readers).map_err(Error::writing(&path))?;
        Ok(path)
    }

    fn list_if_in_folder(&self, path: &Path, bytes: &[u8]) {
        let parent = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        if let Some(name) = path.file_name().and_then(|name| name.to_str())
            && parent.is_some()
            && parent == self.folder.canonicalize().ok()
        {
            self.ledger.add(name, bytes);
        }
    }
}

/// Where a process has its modules is a secret for as long as it runs, or any that was forked from it or beside it.
fn readers_of_addresses(report: &Report) -> Readers {
    let may_run_on =
        |run: &Run| run.attached || run.snapshot.is_some() || (run.pid.is_some() && run.exit_code.is_none());
    let lost_sight = report.gaps.iter().any(|gap| gap.kind == GapKind::UnobservedProcess);
    if lost_sight || report.runs.iter().any(may_run_on) { Readers::Owner } else { Readers::Usual }
}
