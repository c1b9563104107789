//! Results and exports of real runs, read back by other people's tools.

mod damage;
#[cfg(unix)]
mod formats;
#[cfg(unix)]
mod lcov;
mod merging;
mod mutation;
#[cfg(unix)]
mod readers;
#[cfg(unix)]
pub mod shop;
#[cfg(unix)]
mod storage;
