//! Moving an earlier run's results out of the way of a new run.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::names;
use crate::{Error, Result};

/// A folder `earlier-N` inside the output folder, and the files that were moved into it.
pub struct Archive {
    pub path: PathBuf,
    /// Where each file was before.
    origins: Vec<PathBuf>,
}

impl Archive {
    /// Moves all of the `files`, which are in `folder`, or none.
    pub(super) fn of(folder: &Path, files: Vec<PathBuf>) -> Result<Archive> {
        let mut archive = Archive { path: create_next(folder).map_err(Error::writing(folder))?, origins: Vec::new() };
        for path in files {
            if let Err(cause) = fs::rename(&path, archive.place_of(&path)) {
                archive.restore();
                return Err(Error::Move { path, cause });
            }
            archive.origins.push(path);
        }
        Ok(archive)
    }

    /// Puts the files back. One that cannot be moved stays in the archive.
    pub fn restore(self) {
        self.origins.iter().for_each(|origin| _ = fs::rename(self.place_of(origin), origin));
        let _ = fs::remove_dir(&self.path);
    }

    fn place_of(&self, origin: &Path) -> PathBuf {
        self.path.join(origin.file_name().unwrap_or_default())
    }
}

/// The number is above all that are there, so that archives stay in the order of time when old ones are deleted.
fn create_next(folder: &Path) -> io::Result<PathBuf> {
    let numbers = folder.read_dir()?.flatten().filter_map(|entry| names::archive_number(entry.file_name().to_str()?));
    let mut number = numbers.max().map_or(0, u64::from);
    loop {
        number += 1;
        let path = folder.join(names::archive(number));
        match fs::create_dir(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| path),
        }
    }
}
