//! The bytes of a file.
//!
//! They are kept until tapline ends, as the binaries parsed from them are. So everything else in this crate borrows
//! them as `'static`, with no copies and no reference counts.

#[cfg(unix)]
mod truncation;

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

/// Windows lets nobody delete or replace a mapped file, which the target may want to do. Only huge files are worth it.
const COPY_LIMIT: usize = 256 << 20;

/// A file that is being looked at, and may yet be dropped.
pub struct Contents(Mmap);

impl Contents {
    pub fn of(file: &File) -> io::Result<Contents> {
        // SAFETY: another process can change the bytes. They are only ever parsed as untrusted input, with every
        // access checked, and `truncation` keeps the pages readable.
        let map = unsafe { Mmap::map(file)? };
        #[cfg(unix)]
        truncation::guard(&map);
        Ok(Contents(map))
    }

    pub fn open(path: &Path) -> io::Result<Contents> {
        Contents::of(&open_regular(path)?)
    }

    pub fn keep(self) -> &'static [u8] {
        if cfg!(windows) && self.len() < COPY_LIMIT { self.to_vec().leak() } else { Box::leak(Box::new(self)) }
    }
}

impl Deref for Contents {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(unix)]
impl Drop for Contents {
    fn drop(&mut self) {
        truncation::release(&self.0);
    }
}

/// Paths come from untrusted files, and opening a pipe or a device could block or have effects.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::Error::other("not a regular file")) }
}

/// Tells whether a mapped file has been overwritten in place.
pub struct Seal {
    bytes: &'static [u8],
    hash: u32,
}

impl Seal {
    pub fn new(bytes: &'static [u8]) -> Seal {
        // The two ends hold the build id and the tables of sections.
        const END: usize = 4096;
        let (head, tail) = (&bytes[..bytes.len().min(END)], &bytes[bytes.len().saturating_sub(END)..]);
        Seal { bytes, hash: crc32fast::hash(head) ^ crc32fast::hash(tail).rotate_left(1) }
    }

    pub fn is_broken(&self) -> bool {
        Seal::new(self.bytes).hash != self.hash
    }
}
