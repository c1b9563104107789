//! Installs the test tools, compiles test programs and runs tapline on them.
//!
//! ```ignore
//! use testkit::prelude::*;
//!
//! per_toolchain!(finds_a_leak, [Gcc, Musl, Pdb64], |toolchain| {
//!     let program = toolchain.compile("leaks/one.c", "-O2");
//!     let run = program.tapline("leaks").run().exits(23);
//!     assert_eq!(run.result().site_at("one.c", program.line("leak")).bytes, 100);
//! });
//! ```
//!
//! Except in [`setup`] and [`workspace`], a failure is a panic that says all that is known.
#![forbid(unsafe_code)]

mod artifact;
mod build;
mod cache;
mod cmd;
mod group;
mod matrix;
mod msvc;
pub mod oracle;
mod results;
mod run;
mod scratch;
pub mod setup;
mod system;
mod toolchain;
mod upstream;
pub mod workspace;

pub use artifact::{Artifact, marked_line, marked_lines, source};
pub use build::Build;
pub use cmd::{Arg, Cmd};
pub use results::{Frame, Kind, Lines, Results, Site};
pub use run::{Run, Running};
pub use scratch::{Scratch, as_powershell_saves};
pub use system::System;
pub use toolchain::{HOST, Toolchain};
pub use upstream::{Upstream, package_dir};

pub mod prelude {
    pub use crate::Kind::{Indirect, Lost, Possible, Reachable};
    pub use crate::Toolchain::{self, *};
    pub use crate::{
        Artifact, Cmd, HOST, Results, Run, Running, Scratch, System, Upstream, oracle, per_toolchain, source,
    };
}

/// Turns an error into a test's failure.
#[track_caller]
fn must<T>(result: anyhow::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
