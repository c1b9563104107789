//! Folders that are filled once, however many threads and processes ask for them.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A folder named for the inputs that decide its content.
pub struct Entry {
    pub dir: PathBuf,
}

impl Entry {
    pub fn new(parent: &Path, name: &str, inputs: impl Hash) -> Entry {
        let mut hasher = DefaultHasher::new();
        inputs.hash(&mut hasher);
        Entry { dir: parent.join(format!("{name}-{:012x}", hasher.finish() >> 16)) }
    }

    pub fn is_filled(&self) -> bool {
        self.dir.join(".filled").exists()
    }

    /// Calls `fill` on the empty folder unless an earlier call succeeded. It is filled in place, because compilers and
    /// installers record its path.
    pub fn fill(self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let _lock = lock(&self.dir.with_added_extension("lock"))?;
        if !self.is_filled() {
            if self.dir.exists() {
                fs::remove_dir_all(&self.dir)?;
            }
            fs::create_dir(&self.dir)?;
            fill(&self.dir)?;
            File::create(self.dir.join(".filled"))?;
        }
        Ok(self.dir)
    }
}

/// Waits until nobody else holds `path`. Dropping the file releases it.
pub fn lock(path: &Path) -> Result<File> {
    let open = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::create(path)?;
        file.lock().map(|()| file)
    };
    open().with_context(|| format!("cannot lock {}", path.display()))
}
