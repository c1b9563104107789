//! Building Rust for Windows on Linux.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Recipe, setup_file};
use crate::workspace::{self, CommandExt};

pub const TARGET: &str = "x86_64-pc-windows-msvc";
pub const AGENT32_TARGET: &str = "i686-pc-windows-msvc";

/// What rustc needs to link for Windows.
pub struct Cross {
    sdk: PathBuf,
    /// `None` if the toolchain has the targets itself.
    sysroot: Option<PathBuf>,
}

impl Cross {
    pub fn install() -> Result<Cross> {
        let files =
            &[setup_file!("sdk.sh"), setup_file!("crt_common.c"), setup_file!("crt_exe.c"), setup_file!("crt_dll.c")];
        Ok(Cross { sdk: Recipe::new("sdk", files, ()).install()?, sysroot: install_targets()? })
    }

    /// Cargo with `TARGET` as its default target.
    pub fn cargo(&self) -> Command {
        let mut cargo = workspace::cargo();
        self.add_linker(&mut cargo).env("CARGO_BUILD_TARGET", TARGET);
        cargo.env(format!("CC_{TARGET}"), self.sdk.join("bin/mingw-cc")).env(format!("AR_{TARGET}"), "llvm-lib-19");
        if let Some(sysroot) = &self.sysroot {
            cargo.env("TAPLINE_AGENT32_SYSROOT", sysroot);
            cargo.env(target_variable("RUSTFLAGS"), std_flag(sysroot));
            cargo.env(target_variable("RUSTDOCFLAGS"), std_flag(sysroot));
        }
        cargo
    }

    pub fn rustc(&self) -> Command {
        let mut rustc = Command::new("rustc");
        self.add_linker(&mut rustc).args(["--target", TARGET]).args(self.sysroot.as_deref().map(std_flag));
        rustc
    }

    /// As in a Visual Studio prompt, `link.exe` is on `PATH` and its libraries are in `LIB`.
    fn add_linker<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let mut path = OsString::from(self.sdk.join("bin"));
        path.extend([":".into(), env::var_os("PATH").unwrap_or_default()]);
        command.env("PATH", path).env("LIB", self.sdk.join("lib"))
    }
}

/// The name of cargo's variable for `setting` on `TARGET`.
pub fn target_variable(setting: &str) -> String {
    format!("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_{setting}")
}

/// Not `--sysroot`, which compiler caches give up on.
fn std_flag(sysroot: &Path) -> String {
    format!("-L{}/lib/rustlib/{TARGET}/lib", sysroot.display())
}

fn install_targets() -> Result<Option<PathBuf>> {
    let toolchain = PathBuf::from(Command::new("rustc").args(["--print", "sysroot"]).read()?.trim());
    if [TARGET, AGENT32_TARGET].iter().all(|target| toolchain.join("lib/rustlib").join(target).exists()) {
        return Ok(None);
    }
    let version = Command::new("rustc").arg("-V").read()?;
    let recipe = Recipe::new("sysroot", &[setup_file!("sysroot.sh")], (toolchain, version));
    if !recipe.entry.is_filled()
        && Command::new("rustup").args(["target", "add", TARGET, AGENT32_TARGET]).read().is_ok()
    {
        return Ok(None);
    }
    recipe.install().map(Some)
}
