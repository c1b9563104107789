//! One tapline at a time writes results into a folder.
//!
//! The lock is the system's, on a hidden file, so it ends with the process however that dies. The file itself stays
//! and means nothing: if it were removed, two taplines could each lock a file of that name.

use std::fs::{File, TryLockError};
use std::path::Path;

use super::platform;
use crate::{Error, Result};

pub const NAME: &str = ".tapline-lock";

/// Returns the file that holds the lock until it is closed, or `None` on a file system that has no locks.
pub fn take(folder: &Path) -> Result<Option<File>> {
    let path = folder.join(NAME);
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Error::NotOurs { path });
    }
    // NFS locks only what is open for writing. Elsewhere reading is enough, and the file may be another user's.
    let file = (platform::not_following().read(true).write(true).create(true).open(&path))
        .or_else(|cause| platform::not_following().read(true).open(&path).map_err(|_| cause))
        .map_err(Error::writing(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Err(Error::InUse { path: folder.to_owned() }),
        Err(TryLockError::Error(_)) => Ok(None),
    }
}
