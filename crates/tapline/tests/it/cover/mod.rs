//! Coverage.

mod attach;
#[cfg(unix)]
mod gcov;
mod marks;
mod modules;
mod programs;
mod selection;
#[cfg(unix)]
mod suites;
