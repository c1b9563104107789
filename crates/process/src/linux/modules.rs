//! Which modules a process has, and which files they came from.
//!
//! The dynamic loader's list tells of new ones. Only the kernel's map tells that one is gone: the program can overwrite
//! the list, and would die of the breakpoints in a module that was forgotten too soon.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;
use tapline_core::Address;
use tapline_core::x86::PAGE;

use super::elf::Image;
use super::maps::{Mapping, Maps};
use super::memory::Memory;
use super::procfs::{self, Layout};
use super::ptrace::Tid;
use crate::{Error, Module, Result};

/// How many entries of the loader's list are read, since a target could have made it circular.
const MAX_MODULES: usize = 1 << 16;
/// Likewise, for its list of namespaces.
const MAX_NAMESPACES: usize = 256;

#[derive(Clone)]
pub struct Loaded {
    pub module: Module,
    pub image: Image,
    inode: u64,
}

impl Loaded {
    /// Any part counts, since a program may move its code or data to huge pages.
    fn is_mapped(&self, maps: &Maps) -> bool {
        let range = &self.image.range;
        let mut inside = maps.up_to(range.end - 1).iter().rev().take_while(|mapping| mapping.range.end > range.start);
        inside.any(|mapping| mapping.inode == self.inode)
    }
}

#[derive(Clone)]
pub struct Modules {
    pub layout: Layout,
    /// Those that the kernel mapped come first, and stay.
    pub loaded: Vec<Loaded>,
    by_kernel: usize,
    root: Option<PathBuf>,
}

pub struct Changes {
    pub removed: Vec<Address>,
    pub added: Vec<Module>,
}

/// What the loader tells debuggers.
#[derive(Default)]
pub struct LinkMap {
    /// The address of each module's dynamic section.
    entries: Vec<Address>,
    pub is_adding: bool,
    pub is_deleting: bool,
}

impl Modules {
    /// The program and its interpreter.
    pub fn new(memory: &Memory, tid: Tid, layout: Layout) -> Result<Modules> {
        let maps = memory.maps(tid)?;
        let mut modules = Modules { layout, loaded: Vec::new(), by_kernel: 0, root: foreign_root(tid) };
        let program = Image::by_landmark(memory, &maps, layout.entry, |image| Some(image.entry));
        let interpreter = layout.interpreter.and_then(|base| Image::at(memory, base));
        for (image, is_program) in [(program, true), (interpreter, false)] {
            modules.loaded.extend(image.and_then(|image| modules.describe(memory, tid, &maps, image, is_program)));
        }
        modules.by_kernel = modules.loaded.len();
        Ok(modules)
    }

    /// The interpreter, or else the program, which may be a loader that was run by hand.
    pub fn loader(&self) -> Option<&Image> {
        self.loaded[..self.by_kernel].last().map(|loaded| &loaded.image)
    }

    pub fn permanent(&self) -> &[Loaded] {
        &self.loaded[..self.by_kernel]
    }

    /// Where the loader's `struct r_debug` is. musl exports only a pointer, which is unusable until it has run.
    pub fn find_rendezvous(&self, memory: &Memory) -> Option<Address> {
        let loader = self.loader()?;
        let musl = || memory.get(loader.export(memory, "_dl_debug_addr")?).ok().map(Address);
        loader.export(memory, "_r_debug").or_else(musl).filter(|address| loader.range.contains(address))
    }

    pub fn contains(&self, address: Address) -> bool {
        self.loaded.iter().any(|loaded| loaded.image.range.contains(&address))
    }

    /// Returns their bases.
    pub fn forget_unmapped(&mut self, maps: &Maps) -> Vec<Address> {
        let is_gone = |loaded: &mut Loaded| !loaded.is_mapped(maps);
        self.loaded.extract_if(self.by_kernel.., is_gone).map(|loaded| loaded.module.base).collect()
    }

    pub fn update(&mut self, memory: &Memory, tid: Tid, link_map: &LinkMap) -> Result<Changes> {
        let maps = memory.maps(tid)?;
        let mut changes = Changes { removed: self.forget_unmapped(&maps), added: Vec::new() };

        let mut known: FxHashSet<Address> = self.loaded.iter().filter_map(|loaded| loaded.image.dynamic).collect();
        // A module is unmapped before it is unlisted.
        for (index, &entry) in link_map.entries.iter().enumerate() {
            if maps.containing(entry).is_some_and(|mapping| mapping.inode != 0)
                && known.insert(entry)
                && let Some(image) = Image::by_landmark(memory, &maps, entry, |image| image.dynamic)
                && let Some(loaded) = self.describe(memory, tid, &maps, image, index == 0)
            {
                changes.added.push(loaded.module.clone());
                self.loaded.push(loaded);
            }
        }
        Ok(changes)
    }

    fn describe(&self, memory: &Memory, tid: Tid, maps: &Maps, image: Image, is_program: bool) -> Option<Loaded> {
        let base = image.range.start;
        let mapping = maps.containing(base)?;
        let file = open_mapped(memory, tid, mapping).map(Arc::new);
        let size = image.range.end - base;
        Some(Loaded {
            module: Module { path: mapping.path(), base, size, file, root: self.root.clone(), is_program },
            image,
            inode: mapping.inode,
        })
    }
}

impl LinkMap {
    pub fn read(memory: &Memory, rendezvous: Address) -> Result<LinkMap> {
        const RT_ADD: u32 = 1;
        const RT_DELETE: u32 = 2;
        let mut link_map = LinkMap::default();
        let mut namespace = rendezvous;
        for _ in 0..MAX_NAMESPACES {
            let [version, mut link, _hook, state, _base] = match memory.get::<[u64; 5]>(namespace) {
                Err(Error::Memory { .. }) => break,
                words => words?,
            };
            link_map.is_adding |= state as u32 == RT_ADD;
            link_map.is_deleting |= state as u32 == RT_DELETE;
            while link_map.entries.len() < MAX_MODULES
                && let Ok([_bias, _name, dynamic, next]) = memory.get::<[u64; 4]>(Address(link))
            {
                link_map.entries.push(Address(dynamic));
                link = next;
            }
            // From version 2 on, the namespaces of `dlmopen` follow.
            namespace = Address(if version as u32 >= 2 { memory.get(namespace + 40).unwrap_or(0) } else { 0 });
            if namespace == Address(0) {
                break;
            }
        }
        Ok(link_map)
    }
}

/// The first way needs privileges. The others go by name, and count only if they lead to what is mapped.
fn open_mapped(memory: &Memory, tid: Tid, mapping: &Mapping) -> Option<File> {
    let direct = procfs::path(tid, &format!("map_files/{:x}-{:x}", mapping.range.start.0, mapping.range.end.0));
    let name = mapping.path();
    let inside = procfs::path(tid, "root").join(name.strip_prefix("/").unwrap_or(&name));
    let open = |path: &Path, is_certain: bool| {
        // Opening a device or a pipe could have effects, or block.
        fs::metadata(path).ok().filter(|file| file.is_file() && (is_certain || file.ino() == mapping.inode))?;
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        (is_certain || starts_alike(memory, mapping, &file)).then_some(file)
    };
    open(&direct, true).or_else(|| [procfs::path(tid, "exe"), inside, name].iter().find_map(|path| open(path, false)))
}

/// Stands in for comparing devices, which the map and `stat` number differently on overlayfs and btrfs.
fn starts_alike(memory: &Memory, mapping: &Mapping, file: &File) -> bool {
    const HEADERS: usize = PAGE as usize / 16;
    let mut stored = [0; HEADERS];
    file.read_exact_at(&mut stored, 0).is_ok() && memory.get(mapping.range.start).ok() == Some(stored)
}

/// A path to the process's `/`, if that is not ours. It goes through a descriptor that is never closed, since debug
/// files are looked up after the process has ended.
fn foreign_root(tid: Tid) -> Option<PathBuf> {
    type Identity = [(u64, u64); 2];
    static OPENED: Mutex<Vec<(Identity, File)>> = Mutex::new(Vec::new());
    let identity = |tid| -> Option<Identity> {
        let of = |name| fs::metadata(procfs::path(tid, name)).ok().map(|entry| (entry.dev(), entry.ino()));
        Some([of("root")?, of("ns/mnt")?])
    };
    let theirs = identity(tid).filter(|&theirs| Some(theirs) != identity(procfs::own_tid()))?;
    let mut opened = OPENED.lock().ok()?;
    if !opened.iter().any(|(known, _)| *known == theirs) {
        opened.push((theirs, File::open(procfs::path(tid, "root")).ok()?));
    }
    let (_, folder) = opened.iter().find(|(known, _)| *known == theirs)?;
    Some(format!("/proc/self/fd/{}", folder.as_raw_fd()).into())
}
