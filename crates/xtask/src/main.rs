//! The project's chores, as `cargo xtask TASK`.
#![forbid(unsafe_code)]

mod arguments;
mod bench;
mod check;
mod package;
mod soak;
mod tools;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use testkit::{Artifact, Toolchain, workspace};

struct Task {
    name: &'static str,
    arguments: &'static str,
    about: &'static str,
    run: fn(&[String]) -> Result<ExitCode>,
}

#[rustfmt::skip]
const TASKS: &[Task] = &[
    Task { name: "demo", arguments: "", about: "build tapline and check the bundled example", run: check::demo },
    Task { name: "test", arguments: "[FILTER]", about: "set up, build for both systems and run the tests", run: check::test },
    Task { name: "lint", arguments: "", about: "check the format, and run clippy for both systems", run: check::lint },
    Task { name: "bench", arguments: "[--rounds N] [--scale X] [NAME...]", about: "time tapline and its peers", run: bench::run },
    Task { name: "soak", arguments: "[--short] [--runs N] [NAME...]", about: "try tapline on real programs and races", run: soak::run },
    Task { name: "package", arguments: "", about: "make the Linux archive, the .deb and the Windows zip", run: package::run },
    Task { name: "setup", arguments: "", about: "install the tools that the tests need", run: tools::setup },
    Task { name: "windows", arguments: "ARG...", about: "run cargo for Windows, with Wine as its runner", run: tools::windows },
    Task { name: "wine", arguments: "PROGRAM [ARG...]", about: "run a Windows program", run: tools::wine },
];

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    let Some(task) = TASKS.iter().find(|task| words.first().is_some_and(|name| name == task.name)) else {
        eprintln!("Usage: cargo xtask TASK\n");
        for task in TASKS {
            eprintln!("  {:42}{}", format!("{} {}", task.name, task.arguments), task.about);
        }
        return ExitCode::FAILURE;
    };
    (task.run)(&words[1..]).unwrap_or_else(|error| {
        eprintln!("xtask {}: {error:#}", task.name);
        ExitCode::FAILURE
    })
}

/// A file in this crate's `programs` folder.
fn program(name: &str) -> PathBuf {
    workspace::root().join("crates/xtask/programs").join(name)
}

fn example(toolchain: Toolchain) -> Artifact {
    toolchain.compile(workspace::root().join("examples").join("leaky.cpp"), "")
}
