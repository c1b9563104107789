//! Real programs, from the C sources that two crates carry.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use crate::build::files_in;
use crate::workspace::{self, CommandExt};
use crate::{Artifact, Toolchain, must, source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upstream {
    Lua,
    Sqlite,
}

impl Upstream {
    /// The bundled driver, run as `PROGRAM [--leak] SCRIPT [ARG...]`. With `--leak` it loses one block of 1,234 bytes,
    /// at the line marked `@leak`.
    #[track_caller]
    pub fn program(self, toolchain: Toolchain, flags: &str) -> Artifact {
        toolchain.build(format!("real/{}.c", self.name())).flags(flags).with(self, flags).program()
    }

    /// A script for the driver that uses much of the program, and prints the same every time.
    pub fn script(self) -> PathBuf {
        source(if self == Upstream::Lua { "real/tour.lua" } else { "real/tour.sql" })
    }

    /// The folder of the C sources.
    pub fn dir(self) -> PathBuf {
        match self {
            Upstream::Lua => {
                let versions = package_dir("lua-src").read_dir().expect("the crate is unpacked").flatten();
                let mut dirs = versions.filter(|dir| dir.file_name().to_string_lossy().starts_with("lua-5.4"));
                dirs.next().expect("the crate has Lua 5.4").path()
            }
            Upstream::Sqlite => package_dir("libsqlite3-sys").join("sqlite3"),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        if self == Upstream::Lua { "lua" } else { "sqlite" }
    }

    pub(crate) fn sources(self) -> Vec<PathBuf> {
        match self {
            Upstream::Lua => files_in(&self.dir(), &["c"]),
            Upstream::Sqlite => vec![self.dir().join("sqlite3.c")],
        }
    }

    pub(crate) fn flags(self) -> &'static str {
        match self {
            // Fixed seeds, so that two runs take the same paths.
            Upstream::Lua => "-Dluai_makeseed(L)=0 -Dl_randomizePivot()=0",
            Upstream::Sqlite => "-DSQLITE_OMIT_LOAD_EXTENSION",
        }
    }
}

/// Where cargo unpacked a dependency.
pub fn package_dir(name: &str) -> &'static Path {
    static METADATA: LazyLock<Value> = LazyLock::new(|| {
        let json = must(workspace::cargo().args(["metadata", "--format-version", "1"]).read());
        serde_json::from_str(&json).expect("cargo prints JSON")
    });
    let package = METADATA["packages"].as_array().into_iter().flatten().find(|package| package["name"] == name);
    let manifest = package.and_then(|package| package["manifest_path"].as_str()).expect("it is a dependency");
    Path::new(manifest).parent().expect("it is in a folder")
}
