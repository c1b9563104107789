//! What CI runs.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use testkit::workspace::{self, CommandExt, cargo};

use crate::tools;

/// The crates with code of their own for Windows. The unit tests of the others are not built a second time.
const WINDOWS_UNIT_TESTS: [&str; 2] = ["--package", "tapline-process"];

pub fn test(filter: &[String]) -> Result<ExitCode> {
    tools::setup(&[])?;
    if !cfg!(windows) {
        // The tests would build it themselves, but with every core idle behind them.
        tools::windows_cargo()?.args(["build", "--locked"]).run()?;
    }
    // On Windows a running xtask.exe cannot be replaced.
    cargo().args(["test", "--locked", "--no-fail-fast", "--workspace", "--exclude", "xtask"]).args(filter).run()?;
    if !cfg!(windows) {
        tools::windows_cargo_with_wine()?.args(["test", "--locked"]).args(WINDOWS_UNIT_TESTS).args(filter).run()?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn lint(_: &[String]) -> Result<ExitCode> {
    let clippy = ["clippy", "--locked", "--workspace", "--all-targets", "--", "-D", "warnings"];
    cargo().args(["fmt", "--all", "--check"]).run()?;
    cargo().args(clippy).run()?;
    if !cfg!(windows) {
        tools::windows_cargo()?.args(clippy).run()?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn demo(_: &[String]) -> Result<ExitCode> {
    const LEAKS_FOUND: i32 = 23;
    cargo().args(["build", "--locked"]).run()?;

    let dir = workspace::target_dir().join("demo");
    fs::create_dir_all(&dir)?;
    let (compiler, flags) =
        if cfg!(windows) { ("cl", ["/Zi", "/EHsc", "/MD"]) } else { ("c++", ["-g", "-o", "leaky"]) };
    Command::new(compiler).args(flags).arg(workspace::root().join("examples/leaky.cpp")).current_dir(&dir).run()?;

    let status = Command::new(workspace::target_dir().join("debug/tapline"))
        .args(["check", "--"])
        .arg(dir.join(format!("leaky{EXE_SUFFIX}")))
        .current_dir(workspace::root())
        .status()?;
    ensure!(status.code() == Some(LEAKS_FOUND), "tapline should find the example's leaks, but ended with {status}");
    Ok(ExitCode::SUCCESS)
}
