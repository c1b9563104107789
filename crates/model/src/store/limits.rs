//! How much tapline is prepared to load.
//!
//! An empty entry takes a few bytes in a file and a hundred in memory, so a file's size alone does not bound the memory.

use std::io::{self, Read};
use std::path::Path;

use crate::{Error, Result, grouped};

/// Of another tool's file, which is held in memory whole, and of a pipe, which might never end.
pub const MAX_BYTES: u64 = 2 << 30;
/// Of another tool's file.
const MAX_ENTRIES: u64 = 20_000_000;
/// The 256 return addresses of the deepest stack, each with as many inlined calls.
pub(crate) const MAX_FRAMES: usize = 256 * 256;
/// A result has no greatest size, but its objects must take this many bytes on average. The shortest that tapline
/// writes takes 21.
const MIN_OBJECT_BYTES: u64 = 16;
/// So many objects do no harm, however short they are.
const FREE_OBJECTS: u64 = 1_000_000;

pub fn check_size(path: &Path, bytes: u64) -> Result<()> {
    check(path, bytes <= MAX_BYTES, format!("{} GiB", MAX_BYTES >> 30))
}

pub fn check_entries(path: &Path, entries: u64) -> Result<()> {
    check(path, entries <= MAX_ENTRIES, format!("{} entries", grouped(MAX_ENTRIES)))
}

pub(crate) fn check_depth(path: &Path, frames: usize) -> Result<()> {
    check(path, frames <= MAX_FRAMES, format!("{MAX_FRAMES} frames in a stack"))
}

/// An id is made from the text of every frame of its stack, and a small file can repeat a long frame very often.
pub(crate) fn check_text_to_hash(path: &Path, bytes: u64) -> Result<()> {
    check(path, bytes <= MAX_BYTES, format!("{} GiB of names in stacks that have no `stack_id`", MAX_BYTES >> 30))
}

/// Needs no parsing. `opener` is the byte that each entry of the format starts with.
pub(crate) fn check_content(path: &Path, bytes: &[u8], opener: u8) -> Result<()> {
    check_size(path, bytes.len() as u64)?;
    check_entries(path, bytes.iter().filter(|&&byte| byte == opener).count() as u64)
}

fn check(path: &Path, is_within: bool, limit: String) -> Result<()> {
    if is_within { Ok(()) } else { Err(Error::TooLarge { path: path.to_owned(), limit }) }
}

/// The limit at which a [`JsonGuard`] stopped.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Exceeded(pub String);

/// Passes JSON text on, and fails once it is beyond the limits for a result.
pub(crate) struct JsonGuard<R> {
    text: R,
    is_stream: bool,
    bytes: u64,
    objects: u64,
    context: Context,
}

#[derive(Clone, Copy)]
enum Context {
    Structure,
    String,
    Escape,
}

impl<R> JsonGuard<R> {
    pub fn new(text: R, is_stream: bool) -> JsonGuard<R> {
        JsonGuard { text, is_stream, bytes: 0, objects: 0, context: Context::Structure }
    }
}

impl<R: Read> Read for JsonGuard<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        self.bytes += length as u64;
        for byte in &buffer[..length] {
            match (self.context, byte) {
                (Context::Structure, b'{') => self.objects += 1,
                (Context::Structure, b'"') | (Context::Escape, _) => self.context = Context::String,
                (Context::String, b'"') => self.context = Context::Structure,
                (Context::String, b'\\') => self.context = Context::Escape,
                _ => {}
            }
        }
        let limit = if self.objects > FREE_OBJECTS + self.bytes / MIN_OBJECT_BYTES {
            format!("one entry for every {MIN_OBJECT_BYTES} bytes")
        } else if self.is_stream && self.bytes > MAX_BYTES {
            format!("{} GiB from a pipe", MAX_BYTES >> 30)
        } else {
            return Ok(length);
        };
        Err(io::Error::other(Exceeded(limit)))
    }
}
