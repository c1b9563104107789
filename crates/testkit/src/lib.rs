//! Installs the test tools, compiles test programs and runs tapline on them.
#![forbid(unsafe_code)]

mod cache;
pub mod setup;
pub mod workspace;
