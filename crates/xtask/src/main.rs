//! The project's chores, as `cargo xtask TASK`.
#![forbid(unsafe_code)]

mod check;
mod tools;

use std::env;
use std::process::ExitCode;

use anyhow::Result;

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
    Task { name: "setup", arguments: "", about: "install the tools that the tests need", run: tools::setup },
    Task { name: "windows", arguments: "ARG...", about: "run cargo for Windows, with Wine as its runner", run: tools::windows },
    Task { name: "wine", arguments: "PROGRAM [ARG...]", about: "run a Windows program", run: tools::wine },
];

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    let Some(task) = TASKS.iter().find(|task| words.first().is_some_and(|name| name == task.name)) else {
        eprintln!("Usage: cargo xtask TASK\n");
        for task in TASKS {
            eprintln!("  {:24}{}", format!("{} {}", task.name, task.arguments), task.about);
        }
        return ExitCode::FAILURE;
    };
    (task.run)(&words[1..]).unwrap_or_else(|error| {
        eprintln!("xtask {}: {error:#}", task.name);
        ExitCode::FAILURE
    })
}
