//! The project's chores, as `cargo xtask TASK`.
#![forbid(unsafe_code)]

mod bench;
mod check;
mod package;
mod soak;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, Parser};
use testkit::{Artifact, Toolchain, workspace};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build tapline and check the bundled example
    Demo,
    /// Set up, build for both systems and run the tests
    Test(Passed),
    /// Check the format, and run clippy for both systems
    Lint,
    /// Time tapline and its peers
    Bench(bench::Options),
    /// Try tapline on real programs and races
    Soak(soak::Options),
    /// Make the Linux archive, the .deb and the Windows zip
    Package,
    /// Install the tools that the tests need
    Setup,
    /// Run cargo for Windows, with Wine as its runner
    Windows(Passed),
    /// Run a Windows program
    Wine(Passed),
}

#[derive(Args)]
struct Passed {
    /// Passed on as they are
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => check::demo(),
        Task::Test(passed) => check::test(&passed.arguments),
        Task::Lint => check::lint(),
        Task::Bench(options) => bench::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Package => package::run(),
        Task::Setup => tools::setup(),
        Task::Windows(passed) => tools::windows(&passed.arguments),
        Task::Wine(passed) => tools::wine(&passed.arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}

/// The items whose names hold one of `words`; all of them if there is none.
fn choose<'a, T>(words: &[String], items: &'a [T], name: impl Fn(&T) -> &str) -> Result<Vec<&'a T>> {
    if let Some(word) = words.iter().find(|word| !items.iter().any(|item| name(item).contains(*word))) {
        bail!("nothing is named {word}; choose from {}", items.iter().map(&name).collect::<Vec<_>>().join(", "));
    }
    Ok(items.iter().filter(|item| words.is_empty() || words.iter().any(|word| name(item).contains(word))).collect())
}

/// A file in this crate's `programs` folder.
fn program(name: &str) -> PathBuf {
    workspace::root().join("crates/xtask/programs").join(name)
}

fn example(toolchain: Toolchain) -> Artifact {
    toolchain.compile(workspace::root().join("examples").join("leaky.cpp"), "")
}
