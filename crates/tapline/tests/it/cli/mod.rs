//! The command line, apart from what the engines find.

mod config;
#[cfg(unix)]
mod diffs;
#[cfg(unix)]
mod endings;
mod exit_codes;
mod folders;
mod inspect;
mod manual;
mod output;
mod report;
mod snapshots;

use testkit::prelude::*;

pub fn puppet(toolchain: Toolchain) -> Artifact {
    toolchain.compile("cli/puppet.c", "")
}

/// Gives an order to a puppet that serves, and waits until it has been carried out.
#[track_caller]
pub fn order(puppet: &mut Running, order: &str) {
    puppet.send(order);
    puppet.wait_for("obeyed");
}
