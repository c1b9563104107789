//! `tapline leaks`.

mod allocators;
mod attach;
#[cfg(unix)]
mod linux;
mod marks;
mod options;
mod portable;
#[cfg(unix)]
mod real;
mod stacks;
mod suppressions;

use testkit::prelude::*;

/// Without `-fno-builtin`, compilers remove the very allocations that are under test.
fn compile(toolchain: Toolchain, name: &str, flags: &str) -> Artifact {
    toolchain.compile(format!("leaks/{name}"), format!("-fno-builtin {flags}").trim_end())
}

/// For what does not depend on the target's system.
const NATIVE: Toolchain = if cfg!(windows) { Pdb64 } else { Gcc };
