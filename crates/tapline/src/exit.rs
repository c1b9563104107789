//! tapline's exit codes.

use tapline_process::Error;

use crate::terminal;

pub const SUCCESS: i32 = 0;
pub const LEAKED: i32 = 23;
pub const UNDER_COVERED: i32 = 24;
pub const OWN_FAILURE: i32 = 125;
pub const NOT_EXECUTABLE: i32 = 126;
pub const NOT_FOUND: i32 = 127;

/// Tells the user of an error, and gives the code that goes with it.
pub fn explain(error: &anyhow::Error) -> i32 {
    // clap delivers `--help` and `--version` as errors too.
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let _ = usage.print();
        return if usage.use_stderr() { OWN_FAILURE } else { SUCCESS };
    }
    terminal::error(error);
    match error.downcast_ref() {
        Some(Error::NotFound(_)) => NOT_FOUND,
        Some(Error::NotExecutable { .. }) => NOT_EXECUTABLE,
        _ => OWN_FAILURE,
    }
}

/// The program's own failure outranks tapline's findings, but not tapline's failure.
pub fn combine(verdict: i32, program: Option<i32>) -> i32 {
    program.filter(|&code| code != SUCCESS && verdict != OWN_FAILURE).unwrap_or(verdict)
}
