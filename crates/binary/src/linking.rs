//! The libraries that a program loads before it starts, worked out from its files alone: none of its code is run.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{Endianness, Object, ReadCache, elf};

/// How many of a program's libraries are listed without running it.
const MAX_LIBRARIES: usize = 2000;
const ELF_FOLDERS: [&str; 6] =
    ["/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib"];

#[derive(Debug, Default)]
pub struct Linking {
    /// Whether it needs no library at all.
    pub is_static: bool,
    /// Those of its libraries too, each once, in the loader's order.
    pub libraries: Vec<Needed>,
}

#[derive(Debug)]
pub struct Needed {
    pub name: String,
    /// `None` if it is nowhere on this machine.
    pub path: Option<PathBuf>,
}

/// What one file asks of the loader.
#[derive(Default)]
struct Needs {
    kind: Option<(object::BinaryFormat, object::Architecture)>,
    names: Vec<String>,
    interpreter: Option<PathBuf>,
    /// `DT_RPATH`, which the libraries inherit.
    early_folders: Vec<PathBuf>,
    /// `DT_RUNPATH`.
    late_folders: Vec<PathBuf>,
}

impl Linking {
    pub fn of(program: &Path) -> Linking {
        let needs = Needs::of(program).unwrap_or_default();
        let mut linking = Linking { is_static: needs.names.is_empty(), libraries: Vec::new() };
        let (kind, interpreter) = (needs.kind, needs.interpreter.clone());
        let is_pe = kind.is_some_and(|(format, _)| format == object::BinaryFormat::Pe);
        let (first, last) = if is_pe { (windows_folders(program), Vec::new()) } else { elf_folders() };
        let mut seen = BTreeSet::new();
        let mut queue = VecDeque::from([needs]);
        while let Some(needs) = queue.pop_front().filter(|_| seen.len() < MAX_LIBRARIES) {
            for name in needs.names.iter().filter(|name| seen.insert(name.to_string())) {
                let early = if needs.late_folders.is_empty() { needs.early_folders.as_slice() } else { &[] };
                let folders = early.iter().chain(&first).chain(&needs.late_folders).chain(&last);
                let candidates = folders.filter_map(|folder| file_in(folder, name, is_pe));
                // musl's loader is its C library.
                let musl = interpreter.clone().filter(|path| name.starts_with("libc.") && is_musl(path));
                let found = musl.into_iter().chain(candidates).find_map(|path| {
                    Needs::of(&path).filter(|theirs| theirs.kind == kind).map(|theirs| (path, theirs))
                });
                let (path, theirs) = found.unzip();
                linking.libraries.push(Needed { name: name.clone(), path });
                queue.extend(theirs.map(|mut theirs| {
                    theirs.early_folders.extend_from_slice(early);
                    theirs
                }));
            }
        }
        linking
    }
}

impl Needs {
    fn of(path: &Path) -> Option<Needs> {
        let path = Some(path).filter(|path| path.is_file())?;
        let data = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&data).ok()?;
        let needs = match &file {
            object::File::Elf64(elf) => Needs::of_elf(elf, path.canonicalize().ok()?.parent()?),
            object::File::Pe32(pe) => Needs::of_pe(pe),
            object::File::Pe64(pe) => Needs::of_pe(pe),
            _ => None,
        };
        Some(Needs { kind: Some((file.format(), file.architecture())), ..needs.unwrap_or_default() })
    }

    fn of_elf<'a>(file: &ElfFile64<'a, Endianness, &'a ReadCache<File>>, origin: &Path) -> Option<Needs> {
        let (endian, data) = (file.endian(), file.data());
        let interpreter = file.elf_program_headers().iter().find_map(|header| header.interpreter(endian, data).ok()?);
        let interpreter = interpreter.map(|path| String::from_utf8_lossy(path).into_owned().into());
        let mut needs = Needs { interpreter, ..Needs::default() };
        let table = file.elf_section_table().dynamic_table(endian, data).ok()?;
        for entry in table.iter().filter(|entry| entry.is_string()) {
            let text = String::from_utf8_lossy(table.string(entry).ok()?);
            let expanded = text.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin.to_string_lossy());
            match entry.tag {
                elf::DT_NEEDED => needs.names.push(expanded),
                elf::DT_RPATH => needs.early_folders.extend(expanded.split(':').map(PathBuf::from)),
                elf::DT_RUNPATH => needs.late_folders.extend(expanded.split(':').map(PathBuf::from)),
                _ => {}
            }
        }
        Some(needs)
    }

    fn of_pe<'a, Headers: ImageNtHeaders>(file: &PeFile<'a, Headers, &'a ReadCache<File>>) -> Option<Needs> {
        let table = file.import_table().ok()??;
        let mut descriptors = table.descriptors().ok()?;
        let mut names = Vec::new();
        while let Ok(Some(descriptor)) = descriptors.next() {
            let name = table.name(descriptor.name.get(object::LittleEndian)).ok()?;
            names.push(behind_api_set(String::from_utf8_lossy(name).to_lowercase()));
        }
        Some(Needs { names, ..Needs::default() })
    }
}

/// An API set is no file. These are the DLLs behind the ones that lead to an allocator.
fn behind_api_set(name: String) -> String {
    match name {
        _ if name.starts_with("api-ms-win-crt-") => "ucrtbase.dll".into(),
        _ if name.starts_with("api-ms-win-core-com-") => "combase.dll".into(),
        _ if name.starts_with("api-ms-") || name.starts_with("ext-ms-") => "kernelbase.dll".into(),
        _ => name,
    }
}

fn is_musl(interpreter: &Path) -> bool {
    interpreter.to_string_lossy().contains("ld-musl")
}

fn file_in(folder: &Path, name: &str, ignores_case: bool) -> Option<PathBuf> {
    let path = if name.contains('/') { name.into() } else { folder.join(name) };
    if path.is_file() || !ignores_case || cfg!(windows) {
        return Some(path);
    }
    // A Windows program is being read on a system where case matters.
    folder
        .read_dir()
        .ok()?
        .flatten()
        .find(|entry| entry.file_name().eq_ignore_ascii_case(name))
        .map(|entry| entry.path())
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    std::env::var_os(variable).iter().flat_map(std::env::split_paths).collect()
}

/// Both system folders are listed, because a DLL of the other bitness is passed over.
fn windows_folders(program: &Path) -> Vec<PathBuf> {
    let own = std::path::absolute(program).ok().and_then(|path| Some(path.parent()?.to_owned()));
    let system =
        folders_in("SystemRoot").into_iter().flat_map(|root| [root.join("System32"), root.join("SysWOW64"), root]);
    own.into_iter().chain(system).chain([".".into()]).chain(folders_in("PATH")).collect()
}

/// The folders that come before `DT_RUNPATH`, and those that come after.
fn elf_folders() -> (Vec<PathBuf>, Vec<PathBuf>) {
    let included = Path::new("/etc/ld.so.conf.d").read_dir().into_iter().flatten().flatten();
    let lists: BTreeSet<PathBuf> = included.map(|entry| entry.path()).chain(["/etc/ld.so.conf".into()]).collect();
    let lists: Vec<String> = lists.iter().filter_map(|list| fs::read_to_string(list).ok()).collect();
    let configured = lists.iter().flat_map(|list| list.lines()).map(str::trim).filter(|line| line.starts_with('/'));
    (folders_in("LD_LIBRARY_PATH"), configured.chain(ELF_FOLDERS).map(PathBuf::from).collect())
}
