//! A folder for one test.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, thread};

use tempfile::TempDir;

/// It is removed with its last clone, unless the test failed.
#[derive(Clone, Debug)]
pub struct Scratch(Arc<KeptOnFailure>);

#[derive(Debug)]
struct KeptOnFailure(TempDir);

impl Drop for KeptOnFailure {
    fn drop(&mut self) {
        self.0.disable_cleanup(thread::panicking());
    }
}

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch::new()
    }
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(Arc::new(KeptOnFailure(TempDir::with_prefix("tapline-test-").expect("there is a temporary folder"))))
    }

    pub fn path(&self) -> &Path {
        self.0.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// Makes the folders on the way, too.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.make_room(name.as_ref());
        fs::write(&path, content).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }

    pub fn copy(&self, from: impl AsRef<Path>, name: impl AsRef<Path>) -> PathBuf {
        let (from, path) = (from.as_ref(), self.make_room(name.as_ref()));
        copy(from, &path).unwrap_or_else(|error| panic!("cannot copy {}: {error:#}", from.display()));
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.join(name);
        crate::must(fs::read_to_string(&path).map_err(|error| anyhow::anyhow!("{}: {error}", path.display())))
    }

    fn make_room(&self, name: &Path) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().expect("it is in a folder")).expect("the scratch folder is writable");
        path
    }
}

/// What PowerShell's `>` makes of a text: UTF-16 with a byte order mark and CRLF.
pub fn as_powershell_saves(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Not in this process: a child that another test forks would inherit the open file, and running the copy would then
/// fail with "text file busy".
#[cfg(unix)]
fn copy(from: &Path, to: &Path) -> anyhow::Result<()> {
    crate::workspace::CommandExt::read(std::process::Command::new("cp").args([from, to])).map(drop)
}

#[cfg(windows)]
fn copy(from: &Path, to: &Path) -> anyhow::Result<()> {
    Ok(fs::copy(from, to).map(drop)?)
}
