//! How tapline tells its own files in an output folder from the user's.
//!
//! A hidden file lists a checksum and a name for everything written there. Lines are added ahead of each write, so
//! that neither a crash nor a second tapline in the same folder leaves a file unaccounted for.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::hash::Hasher;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use twox_hash::XxHash64;

use super::platform;
use crate::{Error, Result};

const NAME: &str = ".tapline-files";
/// Of a longer list, only the end is read.
const MAX_BYTES: u64 = 64 << 20;

/// How every HTML page starts.
pub const PAGE_OPENING: &str = "<!doctype html>\n<!-- Made by tapline -->\n";
/// Results and pages are also known by how they start, since archives of a folder often drop its hidden files.
const OPENINGS: [&str; 3] = [r#"{"format":2,"runs":[{"version":"#, r#"{"format":1,"runs":[{"version":"#, PAGE_OPENING];

pub struct Ledger {
    folder: PathBuf,
}

impl Ledger {
    pub fn of(folder: &Path) -> Ledger {
        Ledger { folder: folder.to_owned() }
    }

    /// Fails now if lines could not be added later.
    pub fn rehearse(&self) -> Result<()> {
        let path = self.folder.join(NAME);
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_file() => open(&path, appending).map(drop).map_err(Error::writing(&path)),
            Ok(_) => Err(Error::NotOurs { path }),
            Err(_) => Ok(()),
        }
    }

    /// A failure must not cost the file itself. At worst, a later run asks for that file to be moved.
    pub fn add(&self, name: &str, checksum: u64) {
        // The program may have removed the folder since it was opened, as `make clean` does.
        let list = fs::create_dir_all(&self.folder).and_then(|()| open(&self.folder.join(NAME), appending));
        // The line starts with the break, so that one cut short by a full disk spoils no other.
        let _ = list.and_then(|mut list| list.write_all(format!("\n{}", entry(name, checksum)).as_bytes()));
    }

    /// Fails if there is something of this name that tapline did not write.
    pub fn claim(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        let is_ours = match path.symlink_metadata() {
            Err(_) => true,
            Ok(metadata) => metadata.is_file() && (opens_like_ours(&path) || self.is_listed(name, &self.entries())),
        };
        if is_ours { Ok(()) } else { Err(Error::NotOurs { path }) }
    }

    fn entries(&self) -> BTreeSet<String> {
        let mut list = Vec::new();
        let _ = open(&self.folder.join(NAME), reading).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_BYTES)))?;
            file.take(MAX_BYTES).read_to_end(&mut list)
        });
        tapline_core::text::decode(&list, None).lines().map(str::to_owned).collect()
    }

    fn is_listed(&self, name: &str, entries: &BTreeSet<String>) -> bool {
        let mut now = Checksummed::new(io::sink());
        entries.iter().any(|entry| entry.ends_with(name))
            && open(&self.folder.join(name), reading).and_then(|mut file| io::copy(&mut file, &mut now)).is_ok()
            && entries.contains(&entry(name, now.checksum()))
    }
}

/// Opens only a regular file: others may be able to put a link or a pipe in the folder.
fn open(path: &Path, purpose: fn(&mut OpenOptions) -> &mut OpenOptions) -> io::Result<File> {
    let file = purpose(&mut platform::not_following()).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

fn reading(options: &mut OpenOptions) -> &mut OpenOptions {
    options.read(true)
}

/// Windows tells a file's type only to those who may read it.
fn appending(options: &mut OpenOptions) -> &mut OpenOptions {
    options.read(true).append(true).create(true)
}

fn entry(name: &str, checksum: u64) -> String {
    format!("{checksum:016x} {name}")
}

pub fn checksum(content: &[u8]) -> u64 {
    XxHash64::oneshot(0, content)
}

/// Passes bytes on, and keeps their [`checksum`].
pub struct Checksummed<W> {
    writer: W,
    hasher: XxHash64,
}

impl<W> Checksummed<W> {
    pub fn new(writer: W) -> Checksummed<W> {
        Checksummed { writer, hasher: XxHash64::with_seed(0) }
    }

    pub fn checksum(&self) -> u64 {
        self.hasher.finish()
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).inspect(|&length| self.hasher.write(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

fn opens_like_ours(path: &Path) -> bool {
    let mut start = Vec::new();
    let read: io::Result<_> = open(path, reading).and_then(|file| file.take(256).read_to_end(&mut start));
    read.is_ok() && OPENINGS.iter().any(|opening| start.starts_with(opening.as_bytes()))
}
