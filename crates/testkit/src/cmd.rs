//! A command line for either system.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::{Artifact, Run, Running, Scratch, System, must};

/// Runs in a scratch folder of its own, unless given one.
#[must_use]
#[derive(Clone)]
pub struct Cmd {
    pub(crate) system: System,
    program: OsString,
    args: Vec<String>,
    env: Vec<(String, String)>,
    pub(crate) dir: Option<Scratch>,
    pub(crate) stdin: Option<Vec<u8>>,
    pub(crate) timeout: Duration,
}

impl Cmd {
    pub(crate) fn new(system: System, program: &OsStr) -> Cmd {
        let timeout = Duration::from_secs(120);
        Cmd { system, program: program.to_owned(), args: vec![], env: vec![], dir: None, stdin: None, timeout }
    }

    pub fn arg(mut self, arg: impl Arg) -> Cmd {
        self.args.push(arg.spell(self.system));
        self
    }

    pub fn args(self, args: impl IntoIterator<Item: Arg>) -> Cmd {
        args.into_iter().fold(self, Cmd::arg)
    }

    /// Adds `name value` before the `--`, or at the end if there is none.
    pub fn option(mut self, name: &str, value: impl Arg) -> Cmd {
        let end = self.args.iter().position(|arg| arg == "--").unwrap_or(self.args.len());
        self.args.splice(end..end, [name.to_owned(), value.spell(self.system)]);
        self
    }

    pub fn env(mut self, name: &str, value: impl Arg) -> Cmd {
        self.env.push((name.to_owned(), value.spell(self.system)));
        self
    }

    pub fn dir(self, dir: &Scratch) -> Cmd {
        Cmd { dir: Some(dir.clone()), ..self }
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Cmd {
        Cmd { stdin: Some(input.into()), ..self }
    }

    /// For each wait. It is there to end a hang, and is two minutes unless set.
    pub fn timeout(self, timeout: Duration) -> Cmd {
        Cmd { timeout, ..self }
    }

    /// Runs it to its end, whatever its exit code.
    #[track_caller]
    pub fn run(self) -> Run {
        self.spawn().finish()
    }

    /// Starts it with a pipe for standard input.
    #[track_caller]
    pub fn spawn(self) -> Running {
        must(Running::start(self))
    }

    /// Starts a tapline on a running process, and waits until it has attached.
    #[track_caller]
    pub fn attach(self, pid: u32) -> Running {
        let mut tapline = self.option("--pid", pid).spawn();
        tapline.wait_for("attached to");
        tapline
    }

    /// The bare command, with no folder, streams or time-out.
    pub fn to_command(&self) -> Command {
        let mut command = self.system.raw_command(&self.program);
        // Cargo's library path and the developer's symbol servers are no part of a test.
        for name in ["LD_LIBRARY_PATH", "DEBUGINFOD_URLS", "_NT_SYMBOL_PATH"] {
            command.env_remove(name);
        }
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }
}

/// Text is passed as it is; a path is spelled for the command's system.
pub trait Arg {
    fn spell(&self, system: System) -> String;
}

impl<T: Arg + ?Sized> Arg for &T {
    fn spell(&self, system: System) -> String {
        T::spell(self, system)
    }
}

macro_rules! spell {
    ($($type:ty),+ => |$value:ident, $system:pat_param| $text:expr) => {
        $(impl Arg for $type {
            fn spell(&self, $system: System) -> String {
                let $value = self;
                $text
            }
        })+
    };
}

spell!(str, String, i32, u32, u64, usize => |value, _| value.to_string());
spell!(Path, PathBuf => |path, system| system.path(path));
spell!(Artifact => |artifact, system| system.path(&artifact.path));
