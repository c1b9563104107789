//! Writing a file so that it holds either all of the old content or all of the new.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::platform::{self, Readers};
use crate::{Error, Result};

const DRAFT_PREFIX: &str = ".tapline-draft-";
const DRAFT_RANDOM_CHARS: usize = 6;
/// A draft that has not changed for this long belongs to no tapline that still runs.
const DRAFT_LIFE: Duration = Duration::from_secs(3600);

/// For a name that tapline chose. Anybody may have put a link or a pipe there, so that is replaced, not followed.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes, Readers::Usual).map_err(Error::writing(path))
}

/// Makes the folder if need be.
pub fn replace(path: &Path, bytes: &[u8], readers: Readers) -> io::Result<()> {
    replace_with(path, readers, |draft| draft.write_all(bytes))
}

/// As [`replace`], with content that `write` makes as it goes.
pub fn replace_with(path: &Path, readers: Readers, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let mut draft = draft_beside(path, readers)?;
    write(draft.as_file_mut())?;
    // Some file systems admit only now that they are full.
    draft.as_file().sync_data()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Fails now if [`replace`] would fail later for want of a folder, of rights or of any room at all.
pub fn rehearse(path: &Path) -> io::Result<()> {
    draft_beside(path, Readers::Owner)?.as_file_mut().write_all(b"\n")
}

/// Those of a tapline that was killed as it wrote.
pub fn remove_stale_drafts(folder: &Path) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_draft = |name: &str| name.strip_prefix(DRAFT_PREFIX).is_some_and(|end| end.len() == DRAFT_RANDOM_CHARS);
        let age = || file.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?.elapsed().ok();
        if file.file_name().to_str().is_some_and(is_draft) && age() > Some(DRAFT_LIFE) {
            let _ = fs::remove_file(file.path());
        }
    }
}

fn draft_beside(path: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let create = |draft: &Path| platform::creating(readers).open(draft);
    tempfile::Builder::new().prefix(DRAFT_PREFIX).rand_bytes(DRAFT_RANDOM_CHARS).make_in(folder, create)
}
