//! How tapline tells its own files in an output folder from the user's.
//!
//! A hidden file lists a checksum and a name for everything written there. Lines are added ahead of each write, so
//! that neither a crash nor a second tapline in the same folder leaves a file unaccounted for.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use twox_hash::XxHash64;

use crate::{Error, Result};

const NAME: &str = ".tapline-files";

/// Results and pages are also known by how they start, since archives of a folder often drop its hidden files.
const OPENINGS: [&str; 2] = [r#"{"format":1,"runs":[{"version":"#, crate::html::OPENING];

pub struct Ledger {
    folder: PathBuf,
}

impl Ledger {
    pub fn of(folder: &Path) -> Ledger {
        Ledger { folder: folder.to_owned() }
    }

    pub fn add(&self, name: &str, content: &[u8]) -> Result<()> {
        let list = File::options().append(true).create(true).open(self.folder.join(NAME));
        // The line starts with the break, so that one cut short by a full disk spoils no other.
        let added = list.and_then(|mut list| list.write_all(format!("\n{}", entry(name, content)).as_bytes()));
        added.map_err(|cause| Error::Write { path: self.folder.join(name), cause })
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

    /// Removes the listed files whose names are `stale`, unless they have been changed since.
    pub fn remove(&self, stale: impl Fn(&str) -> bool) {
        let entries = self.entries();
        let present = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let files = present.filter(|file| file.file_type().is_ok_and(|kind| kind.is_file()));
        for name in files.filter_map(|file| file.file_name().into_string().ok()) {
            if stale(&name) && self.is_listed(&name, &entries) {
                // One that stays, such as a file that a viewer holds open on Windows, is no reason to lose this run.
                let _ = fs::remove_file(self.folder.join(name));
            }
        }
    }

    fn entries(&self) -> BTreeSet<String> {
        let list = tapline_core::text::read(&self.folder.join(NAME), None).unwrap_or_default();
        list.lines().map(str::to_owned).collect()
    }

    fn is_listed(&self, name: &str, entries: &BTreeSet<String>) -> bool {
        !entries.is_empty() && fs::read(self.folder.join(name)).is_ok_and(|now| entries.contains(&entry(name, &now)))
    }
}

fn entry(name: &str, content: &[u8]) -> String {
    format!("{:016x} {name}", XxHash64::oneshot(0, content))
}

fn opens_like_ours(path: &Path) -> bool {
    let mut start = Vec::new();
    let read: io::Result<_> = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    read.is_ok() && OPENINGS.iter().any(|opening| start.starts_with(opening.as_bytes()))
}
