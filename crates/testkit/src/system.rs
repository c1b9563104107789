//! The two systems, and the tapline for each.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;

use crate::setup::cross::{self, Cross};
use crate::setup::wine::Wine;
use crate::workspace::{self, CommandExt};
use crate::{Cmd, must};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum System {
    Linux,
    /// Wine, on a Linux host.
    Windows,
}

impl System {
    pub const HOST: System = if cfg!(windows) { System::Windows } else { System::Linux };

    /// `tapline WORDS`, split at spaces.
    pub fn tapline(self, words: &str) -> Cmd {
        self.command(self.tapline_path()).args(words.split_whitespace())
    }

    /// Any program of this system.
    pub fn command(self, program: impl AsRef<OsStr>) -> Cmd {
        Cmd::new(self, program.as_ref())
    }

    /// The tapline under test: the one that `TAPLINE_TEST_LINUX` or `TAPLINE_TEST_WINDOWS` names, else a fresh debug
    /// build.
    pub fn tapline_path(self) -> PathBuf {
        static CROSS_BUILT: LazyLock<Result<PathBuf>> = LazyLock::new(build_for_windows);
        if let Some(path) = env::var_os(format!("TAPLINE_TEST_{self:?}").to_uppercase()) {
            workspace::root().join(path)
        } else if self == System::HOST {
            env::var_os("CARGO_BIN_EXE_tapline").expect("cargo names the binary to its tests").into()
        } else {
            CROSS_BUILT.as_ref().unwrap_or_else(|error| panic!("{error:#}")).clone()
        }
    }

    /// A path of the host as this system's programs spell it.
    pub fn path(self, path: impl AsRef<Path>) -> String {
        let path = path.as_ref();
        let text = path.to_str().expect("the path is Unicode");
        match self {
            System::Linux => text.to_owned(),
            System::Windows if cfg!(unix) && path.is_absolute() => format!("Z:{}", text.replace('/', "\\")),
            System::Windows => text.replace('/', "\\"),
        }
    }

    /// The reverse of [`System::path`].
    pub fn host_path(self, path: &str) -> PathBuf {
        if self == System::HOST {
            return path.into();
        }
        path.trim_start_matches("Z:").trim_start_matches("z:").replace('\\', "/").into()
    }

    /// A bare command, for what [`Cmd`] cannot do.
    pub fn raw_command(self, program: impl AsRef<OsStr>) -> Command {
        static WINE: LazyLock<Wine> = LazyLock::new(|| must(Wine::start()));
        if self == System::HOST {
            return Command::new(program);
        }
        assert!(self == System::Windows, "this test needs Linux: mark it #[cfg(unix)]");
        WINE.command(OsString::from(self.path(program.as_ref())))
    }
}

fn build_for_windows() -> Result<PathBuf> {
    Cross::install()?.cargo().args(["build", "--quiet", "--package", "tapline"]).read()?;
    Ok(workspace::target_dir().join(cross::TARGET).join("debug/tapline.exe"))
}
