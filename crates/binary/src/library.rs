//! Opens each binary once, however many processes load it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Binary;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: String,
}

/// Where to look for debug files, beyond the usual places.
#[derive(Clone, Debug, Default)]
pub struct SymbolSearch {
    /// Folders, and servers as `srv*CACHE*URL`.
    pub paths: Vec<String>,
    pub debuginfod_urls: Vec<String>,
}

/// Shared between threads.
pub struct Library {}

impl Library {
    pub fn new(_search: SymbolSearch) -> Library {
        todo!()
    }

    /// Reads `file`, which its process knows as `path`. Its debug files are looked for under `root` first.
    pub fn open(&self, _path: &Path, _file: &File, _root: Option<&Path>) -> Result<Arc<Binary>, Error> {
        todo!()
    }

    pub fn open_path(&self, _path: &Path) -> Result<Arc<Binary>, Error> {
        todo!()
    }
}
