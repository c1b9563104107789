//! The command line: arguments become settings, settings become a run, and a run becomes reports.
#![forbid(unsafe_code)]

mod args;
mod commands;
mod exit;
mod run;
mod terminal;

use std::panic;

fn main() {
    let code = match panic::catch_unwind(|| args::parse(std::env::args_os().collect()).and_then(commands::execute)) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => exit::explain(&error),
        Err(_) => exit::OWN_FAILURE,
    };
    // Unlike `ExitCode`, this keeps all 32 bits of a Windows program's code.
    std::process::exit(code);
}
