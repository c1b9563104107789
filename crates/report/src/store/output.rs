//! The output folder, and the other places that exports go to.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::atomic::{self, Readers};
use super::ledger::Ledger;
use crate::model::Report;
use crate::{Destination, Error, Export, Options, Result, leakdiag};

const RESULT: &str = "result.json";

pub struct Output {
    folder: PathBuf,
    ledger: Ledger,
    has_stale_snapshots: AtomicBool,
}

impl Output {
    /// Makes the folder, and fails if the result or one of the exports could not be written.
    pub fn open(folder: &Path, exports: &[Export]) -> Result<Output> {
        let output =
            Output { folder: folder.to_owned(), ledger: Ledger::of(folder), has_stale_snapshots: false.into() };
        output.ledger.claim(RESULT)?;
        atomic::rehearse(&folder.join(RESULT))?;
        for export in exports {
            match &export.destination {
                Destination::Folder => output.ledger.claim(export.format.default_name())?,
                Destination::Path(path) if export.is_series() => atomic::rehearse(&path.join(RESULT))?,
                Destination::Path(path) => atomic::rehearse(path)?,
                Destination::Stdout => {}
            }
        }
        Ok(output)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A new series starts. The snapshots of the last one go as soon as there is something to replace them, because
    /// `snapshot-*.json` would otherwise mix the two.
    pub fn begin_run(&self) {
        self.has_stale_snapshots.store(true, Ordering::Relaxed);
    }

    /// Writes `snapshot-N.json` for a snapshot, else `result.json`.
    pub fn save(&self, report: &Report) -> Result<PathBuf> {
        match report.runs.first().and_then(|run| run.snapshot) {
            Some(number) => self.save_as(&format!("snapshot-{number}.json"), report),
            None => self.save_result(report),
        }
    }

    pub fn save_result(&self, report: &Report) -> Result<PathBuf> {
        self.save_as(RESULT, report)
    }

    /// Returns the file that was written, or the first of a series, unless it was standard output.
    pub fn export(&self, export: &Export, report: &Report, options: &Options) -> Result<Option<PathBuf>> {
        let Some(leaks) = report.leaks.as_ref().filter(|_| export.is_series()) else {
            return self.write(
                &export.destination,
                export.format.default_name(),
                &export.format.render(report, options)?,
            );
        };
        let mut first = None;
        for (name, log) in leakdiag::logs(report, leaks) {
            let destination = match &export.destination {
                Destination::Path(folder) => Destination::Path(folder.join(&name)),
                other => other.clone(),
            };
            first = first.or(self.write(&destination, &name, &log)?);
        }
        Ok(first)
    }

    /// As [`Output::export`], for any content. `name` is for when it goes into the folder.
    pub fn write(&self, destination: &Destination, name: &str, bytes: &[u8]) -> Result<Option<PathBuf>> {
        match destination {
            Destination::Folder => self.write_own(name, bytes, Readers::Usual).map(Some),
            Destination::Path(path) => {
                if let Some(name) = self.name_in_folder(path) {
                    self.ledger.add(name, bytes)?;
                }
                atomic::write_file(path, bytes).map(|()| Some(path.clone()))
            }
            Destination::Stdout => match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
                Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                    Err(Error::Write { path: "to standard output".into(), cause })
                }
                _ => Ok(None),
            },
        }
    }

    fn save_as(&self, name: &str, report: &Report) -> Result<PathBuf> {
        let path = self.write_own(name, &super::to_json(report), super::readers(report))?;
        if self.has_stale_snapshots.swap(false, Ordering::Relaxed) {
            self.ledger.remove(|other| other != name && other.starts_with("snapshot-") && other.ends_with(".json"));
        }
        Ok(path)
    }

    fn write_own(&self, name: &str, bytes: &[u8], readers: Readers) -> Result<PathBuf> {
        let path = self.folder.join(name);
        self.ledger.claim(name)?;
        // The program may have removed the folder since it was opened, as `make clean` does.
        std::fs::create_dir_all(&self.folder).map_err(|cause| Error::Write { path: path.clone(), cause })?;
        self.ledger.add(name, bytes)?;
        atomic::write(&path, bytes, readers).map(|()| path)
    }

    fn name_in_folder<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let folder = self.folder.canonicalize().ok()?;
        let parent = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
        path.file_name()?.to_str().filter(|_| parent == folder)
    }
}
