//! The source files that binaries name: which they are on this machine, and whether they count.

mod imports;
mod labels;
mod locate;
mod text;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use tapline_binary::{Binary, SourceFile, is_system_source};
use tapline_core::paths;

pub use self::imports::follow_imports;
pub use self::text::{Source, Text};
use crate::{Filter, Pattern, Settings};

/// Shared between the threads that read a line table.
pub struct Sources {
    settings: Arc<Settings>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By the path that a binary recorded, and whether that binary is the system's.
    by_record: [FxHashMap<String, Arc<Source>>; 2],
    /// By the key of the true path.
    by_path: BTreeMap<String, Arc<Source>>,
}

/// Whether a source counts, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Covered,
    NotInDiff,
    Filtered,
    System,
}

impl Sources {
    pub fn new(settings: Arc<Settings>) -> Sources {
        Sources { settings, known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The source that `binary` calls `file`.
    pub fn find(&self, file: &SourceFile, binary: &Binary, is_system_module: bool) -> Arc<Source> {
        let mut known = self.known();
        if let Some(source) = known.by_record[usize::from(is_system_module)].get(&file.path) {
            return source.clone();
        }
        let substituted = self.settings.substitutions.iter().find_map(|it| it.apply(&file.path));
        let found = substituted.or_else(|| locate::relative(file, binary.path()).filter(|_| !is_system_module));
        let is_system = found.as_deref().map_or_else(|| file.is_system(is_system_module), is_system_source);
        let source = self.enter(&mut known, found.map_or(Cow::from(&file.path), Cow::from), is_system);
        known.by_record[usize::from(is_system_module)].insert(file.path.clone(), source.clone());
        source
    }

    /// A file that no binary names.
    pub fn at(&self, path: &Path) -> Arc<Source> {
        let path = path.to_string_lossy();
        let is_system = is_system_source(&path);
        self.enter(&mut self.known(), path, is_system)
    }

    fn enter(&self, known: &mut Known, given: Cow<str>, is_system: bool) -> Arc<Source> {
        let settings = &self.settings;
        let is_ruled_out = is_system && settings.sources.include.is_empty();
        let real = (!is_ruled_out).then(|| dunce::canonicalize(&*given).ok()?.into_os_string().into_string().ok());
        let path = real.flatten().unwrap_or_else(|| given.to_string());
        let is_in_diff = || settings.diffs.iter().any(|diff| diff.file_for(&path).or(diff.file_for(&given)).is_some());
        let verdict = match settings.sources.admits(&[&given, &path], is_system) {
            false if is_system => Verdict::System,
            false => Verdict::Filtered,
            true if settings.diffs.is_empty() || is_in_diff() => Verdict::Covered,
            true => Verdict::NotInDiff,
        };
        let key = paths::key(&path).into_owned();
        let source = Arc::new(Source::new(path, given.into(), verdict, settings.clone()));
        let earlier = known.by_path.entry(key).or_insert_with(|| source.clone());
        // The filters may let a file in by one of its names only.
        if verdict < earlier.verdict {
            *earlier = source;
        }
        earlier.clone()
    }

    /// All that have been named so far, by path.
    pub fn all(&self) -> Vec<Arc<Source>> {
        self.known().by_path.values().cloned().collect()
    }

    /// The user's own come first.
    pub fn left_out(&self) -> Vec<String> {
        let mut left_out = self.all();
        left_out.retain(|source| source.verdict != Verdict::Covered);
        left_out.sort_by_key(|source| source.verdict == Verdict::System);
        left_out.iter().map(|source| source.path.clone()).collect()
    }

    pub fn is_matched(&self, pattern: &Pattern) -> bool {
        let alone = Filter { include: vec![pattern.clone()], exclude: Vec::new() };
        self.known().by_path.values().any(|it| alone.admits(&[&it.given, &it.path], it.verdict == Verdict::System))
    }
}
