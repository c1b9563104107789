//! Results and other files on disk.

mod archive;
mod atomic;
mod folder;
mod json;
mod ledger;
pub mod limits;
mod load;
mod lock;
mod named;
mod names;
mod platform;
pub(crate) mod stacks;
#[cfg(test)]
pub(crate) mod tests;
mod validate;

pub use archive::Archive;
pub use atomic::replace_file;
pub use folder::{Folder, Keep, readers_of_addresses};
pub use json::FORMAT;
pub use ledger::PAGE_OPENING;
pub use load::{Import, load};
pub use named::{rehearse, write_file, write_stdout};
pub use names::{result_in, snapshots_in};
pub use platform::Readers;
