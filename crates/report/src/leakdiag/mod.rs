//! LeakDiag's XML logs. One lists the blocks that one process held at one moment, by stack.

mod name;
mod parse;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::{is_log, line_up, read, starts_like};
pub use write::{log_of_all, logs};

use tapline_model::Family;

/// `ALLOCATOR num` counts these from 1. Only the heap's number has been seen in a real log.
const ALLOCATORS: [Family; 6] =
    [Family::Virtual, Family::Heap, Family::Mpheap, Family::Com, Family::ComInternal, Family::Crt];
