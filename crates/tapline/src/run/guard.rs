//! A bug in tapline must not take the target down with it, so panics become errors while a target is patched.

use std::panic::{self, AssertUnwindSafe};

use anyhow::{Result, anyhow};
use tapline_core::BUG;
use tapline_process::Error;

pub fn catch(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let caught = panic::catch_unwind(AssertUnwindSafe(work));
    caught.unwrap_or_else(|_| Err(anyhow!(BUG)))
}

/// As [`catch`], for work on a process. A process may die at any moment, and that is no failure.
pub fn on_process(work: impl FnOnce() -> tapline_process::Result<()>) -> Result<()> {
    catch(|| match work() {
        Err(Error::Gone(_)) => Ok(()),
        result => Ok(result?),
    })
}
