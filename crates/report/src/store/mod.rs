//! Results and reports on disk.

mod atomic;
mod json;
mod ledger;
pub(crate) mod limits;
mod load;
mod named;
mod names;
mod output;
mod platform;
#[cfg(test)]
mod tests;
mod validate;

pub use atomic::replace_file;
pub use load::{load, load_all, load_each};
pub use named::{rehearse, write_file};
pub use names::{result_in, snapshots_in};
pub use output::{Output, Saved};
