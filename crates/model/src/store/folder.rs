//! The output folder, in which tapline replaces only its own files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tapline_core::GapKind;

use super::ledger::{Checksummed, Ledger, checksum};
use super::names::{self, RESULT};
use super::platform::Readers;
use super::{Archive, atomic, json, lock, named};
use crate::{Error, Report, Result, Run};

pub struct Folder {
    path: PathBuf,
    ledger: Ledger,
    lock: Option<File>,
}

/// Which earlier results are moved aside rather than replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// Snapshots, and the result that ends them. A result without snapshots is replaced.
    Series,
    AnyResult,
}

impl Folder {
    /// Makes the folder, and fails if a result could not be written there.
    pub fn open(path: &Path) -> Result<Folder> {
        let ledger = Ledger::of(path);
        ledger.claim(RESULT)?;
        ledger.rehearse()?;
        atomic::remove_stale_drafts(path);
        Folder::rehearse(path)?;
        Ok(Folder { path: path.to_owned(), ledger, lock: None })
    }

    /// Makes a folder, and fails if no file could be written there.
    pub fn rehearse(path: &Path) -> Result<()> {
        atomic::rehearse(&path.join(RESULT)).map_err(Error::writing(path))
    }

    /// Fails if the folder has something of this name that tapline did not write.
    pub fn claim(&self, name: &str) -> Result<()> {
        self.ledger.claim(name)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Keeps other taplines from writing results here. Fails with [`Error::InUse`] if one already does.
    pub fn lock(&mut self) -> Result<()> {
        self.lock = lock::take(&self.path)?;
        Ok(())
    }

    pub fn unlock(&self) {
        self.lock.iter().for_each(|file| _ = file.unlock());
    }

    /// Moves earlier results into a folder of their own, because `snapshot-*.json` would otherwise mix two runs.
    /// Returns `None` if there are none to keep. Lock the folder first.
    pub fn archive(&self, keep: Keep) -> Result<Option<Archive>> {
        let mut files = self.own_snapshots();
        if keep == Keep::AnyResult || !files.is_empty() {
            files.extend(Some(self.path.join(RESULT)).filter(|result| result.exists()));
        }
        (!files.is_empty()).then(|| Archive::of(&self.path, files)).transpose()
    }

    /// The snapshots that tapline wrote here, oldest first.
    pub fn own_snapshots(&self) -> Vec<PathBuf> {
        let mut files = names::snapshots_in(&self.path).unwrap_or_default();
        files.retain(|file| {
            file.file_name().and_then(|name| name.to_str()).is_some_and(|name| self.claim(name).is_ok())
        });
        files
    }

    /// Removes a folder that was made for a run which never started.
    pub fn remove_if_empty(mut self) {
        // The lock is still held here, so the file that goes is not another tapline's lock.
        let _ = fs::remove_file(self.path.join(lock::NAME));
        self.lock = None;
        let _ = fs::remove_dir(&self.path);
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
