//! Compiles this crate a second time, as the freestanding images that tapline maps into its targets.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET_32: &str = "i686-pc-windows-msvc";
/// Names a sysroot that holds both Windows targets, where rustup cannot add them.
const SYSROOT_32: &str = "TAPLINE_AGENT32_SYSROOT";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(agent)");
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed={SYSROOT_32}");
    let out = PathBuf::from(variable("OUT_DIR"));
    let windows = variable("CARGO_CFG_TARGET_OS") == "windows";

    let given = env::var_os(SYSROOT_32).filter(|_| windows).map(PathBuf::from);
    let sysroot = given.or_else(sysroot_flag).unwrap_or_else(default_sysroot);
    compile(&variable("TARGET"), &sysroot, &out.join("agent64"));

    // The 32-bit agent is optional, as few people have its target installed. An empty image stands for none.
    let libraries = sysroot.join("lib/rustlib");
    if windows && libraries.join(TARGET_32).exists() {
        compile(TARGET_32, &sysroot, &out.join("agent32"));
    } else {
        fs::write(out.join("agent32"), []).expect("the build folder is writable");
        if windows {
            println!("cargo::rerun-if-changed={}", libraries.display());
        }
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// The user's other flags stay out: instrumentation or newer CPU features must not get into the agent.
fn sysroot_flag() -> Option<PathBuf> {
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    flags.split(['\x1f', '=']).skip_while(|flag| *flag != "--sysroot").nth(1).map(PathBuf::from)
}

fn default_sysroot() -> PathBuf {
    let output = Command::new(variable("RUSTC")).args(["--print", "sysroot"]).output().expect("rustc runs");
    PathBuf::from(String::from_utf8_lossy(&output.stdout).trim())
}

fn compile(target: &str, sysroot: &Path, image: &Path) {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/lib.rs", "--crate-name=agent", "--crate-type=cdylib", "--edition=2024", "--cfg=agent"]);
    rustc.args(["-Cpanic=abort", "-Clto", "-Copt-level=3", "-Ccodegen-units=1", "-Cforce-frame-pointers=yes"]);
    rustc.args(["--target", target, "--sysroot"]).arg(sysroot).arg("-o").arg(image);
    if target.contains("windows") {
        // Rust's own linker serves both widths, and needs no Visual Studio prompt.
        let mut linker = OsString::from("-Clinker=");
        linker.push(default_sysroot().join("lib/rustlib").join(variable("HOST")).join("bin/rust-lld"));
        rustc.arg(linker).args(["-Clinker-flavor=lld-link", "-Clink-args=/NOENTRY /NODEFAULTLIB /SAFESEH:NO /Brepro"]);
    } else {
        rustc.args(["-Ctarget-feature=-crt-static", "-Clink-args=-nostdlib -Wl,--no-undefined,-Bsymbolic,-s"]);
    }
    let output = rustc.output().expect("rustc runs");
    assert!(
        output.status.success(),
        "cannot build the agent for {target}:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
