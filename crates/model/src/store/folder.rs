//! The output folder, in which tapline replaces only its own files.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use tapline_core::GapKind;

use super::ledger::{Checksummed, Ledger, checksum};
use super::names::{self, RESULT};
use super::platform::Readers;
use super::{atomic, json, named};
use crate::{Error, Report, Result, Run};

pub struct Folder {
    path: PathBuf,
    ledger: Ledger,
    has_stale_snapshots: AtomicBool,
}

impl Folder {
    /// Makes the folder, and fails if a result could not be written there.
    pub fn open(path: &Path) -> Result<Folder> {
        let ledger = Ledger::of(path);
        ledger.claim(RESULT)?;
        ledger.rehearse()?;
        atomic::remove_stale_drafts(path);
        Folder::rehearse(path)?;
        Ok(Folder { path: path.to_owned(), ledger, has_stale_snapshots: false.into() })
    }

    /// Makes a folder, and fails if no file could be written there.
    pub fn rehearse(path: &Path) -> Result<()> {
        atomic::rehearse(&path.join(RESULT)).map_err(Error::writing(path))
    }

    /// Fails if the folder has something of this name that tapline did not write.
    pub fn claim(&self, name: &str) -> Result<()> {
        self.ledger.claim(name)
    }

    /// A new series starts. The snapshots of the last one go as soon as there is something to replace them, because
    /// `snapshot-*.json` would otherwise mix the two.
    pub fn begin_run(&self) {
        self.has_stale_snapshots.store(true, Ordering::Relaxed);
    }

    /// The next number whose name no file of the user's has taken.
    pub fn snapshot_after(&self, last: u32) -> u32 {
        (last + 1..u32::MAX).find(|&number| self.claim(&names::snapshot(number)).is_ok()).unwrap_or(u32::MAX)
    }

    /// Writes `snapshot-N.json` for a snapshot, else `result.json`.
    pub fn save(&self, report: &Report) -> Result<PathBuf> {
        match report.runs.first().and_then(|run| run.snapshot) {
            Some(number) => self.save_as(&names::snapshot(number), report),
            None => self.save_result(report),
        }
    }

    pub fn save_result(&self, report: &Report) -> Result<PathBuf> {
        self.save_as(RESULT, report)
    }

    /// Writes any content into the folder.
    pub fn write(&self, name: &str, bytes: &[u8], readers: Readers) -> Result<PathBuf> {
        let path = self.path.join(name);
        self.claim(name)?;
        self.ledger.add(name, checksum(bytes));
        atomic::replace(&path, bytes, readers).map_err(Error::writing(&path))?;
        Ok(path)
    }

    /// Writes to a path that the user named, in this folder or elsewhere. A link there is followed.
    pub fn write_named(&self, path: &Path, bytes: &[u8], readers: Readers) -> Result<()> {
        self.list_if_inside(path, bytes);
        named::write(path, bytes, readers)
    }

    /// Writes a file whose name tapline chose, in this folder or elsewhere. A link there is replaced.
    pub fn replace(&self, path: &Path, bytes: &[u8], readers: Readers) -> Result<()> {
        self.list_if_inside(path, bytes);
        atomic::replace(path, bytes, readers).map_err(Error::writing(path))
    }

    fn save_as(&self, name: &str, report: &Report) -> Result<PathBuf> {
        let path = self.path.join(name);
        self.claim(name)?;
        let write = |draft: &mut File| {
            let mut draft = Checksummed::new(draft);
            json::write(report, &mut draft).map(|()| self.ledger.add(name, draft.checksum()))
        };
        atomic::replace_with(&path, readers_of_addresses(report), write).map_err(Error::writing(&path))?;
        if self.has_stale_snapshots.swap(false, Ordering::Relaxed) {
            self.ledger.remove(|other| other != name && names::snapshot_number(other).is_some());
        }
        Ok(path)
    }

    fn list_if_inside(&self, path: &Path, bytes: &[u8]) {
        let parent = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        if let Some(name) = path.file_name().and_then(|name| name.to_str())
            && parent.is_some()
            && parent == self.path.canonicalize().ok()
        {
            self.ledger.add(name, checksum(bytes));
        }
    }
}

/// Where a process has its modules is a secret for as long as it runs, or any that was forked from it or beside it.
pub fn readers_of_addresses(report: &Report) -> Readers {
    let may_run_on =
        |run: &Run| run.attached || run.snapshot.is_some() || (run.pid.is_some() && run.exit_code.is_none());
    let lost_sight = report.gaps.iter().any(|gap| gap.kind == GapKind::UnobservedProcess);
    if lost_sight || report.runs.iter().any(may_run_on) { Readers::Owner } else { Readers::Usual }
}
