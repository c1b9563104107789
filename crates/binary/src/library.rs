//! Opens each binary once, however many processes load it.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use crate::contents::{self, Contents};
use crate::image::{self, Image};
use crate::module::Module;
use crate::search::{Finder, Origin, Recorded};
use crate::{Binary, SymbolSearch};

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: String,
}

/// Shared between threads.
pub struct Library {
    finder: Arc<Finder>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    by_file: FxHashMap<(PathBuf, Stamp), Arc<Binary>>,
    by_record: FxHashMap<(PathBuf, String), Arc<Binary>>,
    /// Copies are known by their bytes, since a stripped or patched one keeps its build id.
    by_size: FxHashMap<usize, Vec<Arc<Module>>>,
}

/// Tells, without reading it, that a file is the one seen before.
#[derive(PartialEq, Eq, Hash)]
struct Stamp {
    size: u64,
    times: [Option<SystemTime>; 2],
    #[cfg(unix)]
    inode: (u64, u64),
}

impl Stamp {
    fn new(metadata: &Metadata) -> Stamp {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Stamp {
            size: metadata.len(),
            times: [metadata.modified().ok(), metadata.created().ok()],
            #[cfg(unix)]
            inode: (metadata.dev(), metadata.ino()),
        }
    }
}

impl Error {
    fn new(path: &Path, problem: impl ToString) -> Error {
        Error { path: path.to_owned(), problem: problem.to_string() }
    }
}

impl Library {
    pub fn new(search: SymbolSearch) -> Library {
        Library { finder: Arc::new(Finder::new(&search)), cache: Mutex::default() }
    }

    /// Reads `file`, which its process knows as `path`. Its debug files are looked for under `root` first.
    pub fn open(&self, path: &Path, file: &File, root: Option<&Path>) -> Result<Arc<Binary>, Error> {
        let key = (path.to_owned(), Stamp::new(&file.metadata().map_err(|error| Error::new(path, error))?));
        if let Some(binary) = self.cache().by_file.get(&key) {
            return Ok(binary.clone());
        }
        let contents = Contents::of(file).map_err(|error| Error::new(path, error))?;
        image::parse(&contents).map_err(|problem| Error::new(path, problem))?;
        let origin = Origin { path: path.to_owned(), root: root.map(Path::to_owned) };
        let module = self.module(contents, origin).map_err(|problem| Error::new(path, problem))?;
        Ok(self.cache().by_file.entry(key).or_insert_with(|| Arc::new(Binary::new(path, module))).clone())
    }

    pub fn open_path(&self, path: &Path) -> Result<Arc<Binary>, Error> {
        self.open(path, &contents::open_regular(path).map_err(|error| Error::new(path, error))?, None)
    }

    /// Finds the build that a result recorded, at its old path or by way of the [`SymbolSearch`]. Its debug file or PDB
    /// alone will do: the binary then has names and lines, but no code.
    pub fn open_recorded(&self, path: &Path, build_id: &str) -> Result<Arc<Binary>, Error> {
        let key = (path.to_owned(), build_id.to_owned());
        if let Some(binary) = self.cache().by_record.get(&key) {
            return Ok(binary.clone());
        }
        let module = match self.finder.recorded(path, build_id).map_err(|problem| Error::new(path, problem))? {
            Recorded::Image(path, contents) => self.module(contents, Origin { path, root: None }),
            Recorded::Pdb(pdb) => Ok(Arc::new(Module::from_pdb(*pdb, self.finder.clone()))),
        };
        let binary = Arc::new(Binary::new(path, module.map_err(|problem| Error::new(path, problem))?));
        Ok(self.cache().by_record.entry(key).or_insert(binary).clone())
    }

    fn module(&self, contents: Contents, origin: Origin) -> Result<Arc<Module>, String> {
        let same_size = self.cache().by_size.get(&contents.len()).cloned().unwrap_or_default();
        // A copy in another place may have a debug file beside it that the first one lacks.
        let serves =
            |module: &Arc<Module>| module.image.data == &*contents && (module.origin == origin || module.is_complete());
        if let Some(module) = same_size.into_iter().find(serves) {
            return Ok(module);
        }
        let module = Arc::new(Module::new(Image::new(contents.keep())?, origin, self.finder.clone()));
        self.cache().by_size.entry(module.image.data.len()).or_default().push(module.clone());
        Ok(module)
    }

    fn cache(&self) -> std::sync::MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
