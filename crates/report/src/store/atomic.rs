//! Writing a file so that it holds either all of the old content or all of the new.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    /// Whoever may read the user's other new files.
    Usual,
    Owner,
}

/// Replaces a file that the user named, making its folder if need be.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, bytes, Readers::Usual)
}

pub fn write(path: &Path, bytes: &[u8], readers: Readers) -> Result<()> {
    let attempt = || {
        if is_special(path) {
            return fs::write(path, bytes);
        }
        // A link stays a link: the file behind it is replaced.
        let path = if path.is_symlink() { &fs::canonicalize(path)? } else { path };
        let mut draft = draft_beside(path, readers)?;
        draft.as_file_mut().write_all(bytes)?;
        // Some file systems admit only now that they are full.
        draft.as_file().sync_data()?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    attempt().map_err(|cause| Error::Write { path: path.to_owned(), cause })
}

/// Fails now if [`write`] would fail later for want of a folder, of rights or of any room at all.
pub fn rehearse(path: &Path) -> Result<()> {
    let attempt = || match path {
        _ if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ if is_special(path) => Ok(()),
        _ => draft_beside(path, Readers::Owner)?.as_file_mut().write_all(b"\n"),
    };
    attempt().map_err(|cause| Error::Write { path: path.to_owned(), cause })
}

/// A pipe or a device such as `/dev/null` must be written to, not replaced.
fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

fn draft_beside(path: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    tempfile::Builder::new().prefix(".tapline-draft-").make_in(folder, |draft| new_file(readers).open(draft))
}

#[cfg_attr(windows, expect(unused_variables, reason = "a new file takes its folder's access list"))]
fn new_file(readers: Readers) -> fs::OpenOptions {
    let mut options = fs::OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if readers == Readers::Owner { 0o600 } else { 0o666 });
    options
}
