//! Follows `#include "..."` and `mod` to the files of a program that left no trace in its debug information.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use tapline_source::{Import, Language};

use super::{Source, Sources};

pub struct Imported {
    /// Those that are sure to have been compiled, by path. The named ones are among them.
    pub sources: BTreeMap<String, Arc<Source>>,
    /// What any of the files defines.
    pub macros: FxHashSet<String>,
}

/// `has_code` tells whether any of some lines of a source were compiled.
pub fn follow_imports(
    sources: &Sources,
    named: Vec<Arc<Source>>,
    has_code: impl Fn(&Source, RangeInclusive<u32>) -> bool,
) -> Imported {
    let mut search = Search::new(&named);
    let mut found = Imported { sources: BTreeMap::new(), macros: FxHashSet::default() };
    // Whether each file that has been reached is sure to have been compiled.
    let mut reached = FxHashMap::<String, bool>::default();
    let mut wave = Vec::from_iter(named.into_iter().map(|source| (source, true)));
    while !wave.is_empty() {
        wave.retain(|(source, is_sure)| {
            let is_news = reached.get(&source.path).is_none_or(|was_sure| is_sure > was_sure);
            if is_news {
                reached.insert(source.path.clone(), *is_sure);
            }
            is_news
        });
        wave.par_iter().for_each(|(source, _)| _ = source.links());
        for (source, is_sure) in std::mem::take(&mut wave) {
            let path = Path::new(&source.path);
            found.macros.extend(source.links().macros.iter().cloned());
            for (import, arm) in &source.links().imports {
                let is_sure = is_sure && arm.clone().is_none_or(|arm| has_code(&source, arm));
                wave.extend(search.target(path, import).map(|path| (sources.at(&path), is_sure)));
            }
            if is_sure {
                wave.extend(parent_module(sources, path).map(|parent| (parent, true)));
                found.sources.insert(source.path.clone(), source);
            }
        }
    }
    found
}

/// The compiler's search path is not recorded, so the folders above the named files stand in for it.
struct Search {
    folders: BTreeSet<PathBuf>,
    by_name: FxHashMap<String, Option<PathBuf>>,
}

impl Search {
    fn new(named: &[Arc<Source>]) -> Search {
        let folders = named.iter().flat_map(|source| Path::new(&source.path).ancestors().skip(1));
        let folders = BTreeSet::from_iter(folders).into_iter().flat_map(|it| [it.to_owned(), it.join("include")]);
        Search { folders: folders.filter(|folder| folder.is_dir()).collect(), by_name: FxHashMap::default() }
    }

    fn target(&mut self, from: &Path, import: &Import) -> Option<PathBuf> {
        match import {
            Import::Header { name, .. } => Some(from.with_file_name(name)).filter(|it| it.is_file()).or_else(|| {
                let search = || only(self.folders.iter().map(|folder| folder.join(name)).filter(|it| is_own_file(it)));
                self.by_name.entry(name.clone()).or_insert_with(search).clone()
            }),
            Import::Module { .. } => module_file(from, import),
        }
    }
}

fn is_own_file(path: &Path) -> bool {
    path.is_file() && !tapline_binary::is_system_source(&path.to_string_lossy())
}

/// A choice between several would be a guess.
fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// The modules of `name.rs` are in the folder `name`, unless it is a `mod.rs` or the root of a crate.
fn module_file(from: &Path, import: &Import) -> Option<PathBuf> {
    let Import::Module { folders, name, path, .. } = import else { return None };
    let homes = [from.with_extension(""), from.parent()?.to_owned()];
    let mut candidates = homes.into_iter().skip(usize::from(path.is_some() && folders.is_empty())).flat_map(|home| {
        let folder = home.join(PathBuf::from_iter(folders));
        match path {
            Some(path) => vec![folder.join(path)],
            None => vec![folder.join(format!("{name}.rs")), folder.join(name).join("mod.rs")],
        }
    });
    candidates.find(|candidate| candidate.is_file())
}

/// The Rust file that declares this one. One that holds nothing but `mod` lines has no code to be named for.
fn parent_module(sources: &Sources, child: &Path) -> Option<Arc<Source>> {
    let is_module = Language::of(&child.to_string_lossy()) == Some(Language::Rust);
    let folder = child.ancestors().nth(if child.ends_with("mod.rs") { 2 } else { 1 }).filter(|_| is_module)?;
    let candidates = ["mod.rs", "lib.rs", "main.rs"].map(|name| folder.join(name));
    let candidates =
        candidates.into_iter().chain([folder.with_extension("rs")]).filter(|it| it != child && it.is_file());
    only(candidates.map(|path| sources.at(&path)).filter(|parent| {
        let mut imports = parent.links().imports.iter();
        imports.any(|(import, _)| module_file(Path::new(&parent.path), import).is_some_and(|file| file == child))
    }))
}
