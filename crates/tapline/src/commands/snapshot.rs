//! `tapline snapshot`.

use anyhow::Result;
use tapline_core::Pid;
use tapline_core::text::printable;

use crate::{exit, snapshots, terminal};

pub fn execute(pid: Pid) -> Result<i32> {
    terminal::answer(&format!("{}\n", printable(&snapshots::request(pid)?)))?;
    Ok(exit::SUCCESS)
}
