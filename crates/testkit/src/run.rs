//! A command that is running, and one that has ended.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::build::files_in;
use crate::group::Group;
use crate::workspace::{cannot_start, describe};
use crate::{Cmd, Results, Scratch, System};

/// Dropping it ends the process and its descendants.
pub struct Running {
    group: Group,
    pub dir: Scratch,
    command: String,
    system: System,
    timeout: Duration,
    streams: [Stream; 2],
}

/// A file rather than a pipe, which a descendant that lives on would hold open.
struct Stream {
    file: NamedTempFile,
    lines_passed: usize,
}

impl Running {
    pub(crate) fn start(cmd: Cmd) -> Result<Running> {
        let dir = cmd.dir.clone().unwrap_or_default();
        let stream = || tempfile::Builder::new().append(true).tempfile().map(|file| Stream { file, lines_passed: 0 });
        let streams = [stream()?, stream()?];
        let mut command = cmd.to_command();
        command.current_dir(dir.path()).stdin(Stdio::piped());
        command.stdout(streams[0].file.as_file().try_clone()?).stderr(streams[1].file.as_file().try_clone()?);
        if let Some(input) = &cmd.stdin {
            let mut file = tempfile::tempfile()?;
            file.write_all(input)?;
            file.rewind()?;
            command.stdin(file);
        }
        let group = Group::spawn(&mut command).with_context(|| cannot_start(&command))?;
        Ok(Running { group, dir, command: describe(&command), system: cmd.system, timeout: cmd.timeout, streams })
    }

    /// The host's id for the process. Wine gives its programs other ids: see [`Running::announced_pid`].
    pub fn pid(&self) -> u32 {
        self.group.child.id()
    }

    /// Waits for the line that `announce()` in `portable.h` prints.
    #[track_caller]
    pub fn announced_pid(&mut self) -> u32 {
        let line = self.wait_for("my pid is ");
        line.rsplit(' ').next().and_then(|pid| pid.parse().ok()).expect("a number ends the line")
    }

    /// Waits for the next whole line that holds `text`, on either stream.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        self.wait(&format!("the line `{text}`"), |running| {
            let system = running.system;
            running.streams.iter_mut().find_map(|stream| stream.pass_line(text, system))
        })
    }

    /// Waits until `condition` holds, which must be before the command ends.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        self.wait(what, |_| condition().then_some(()));
    }

    /// Writes a line to standard input.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let stdin = self.group.child.stdin.as_mut().expect("standard input is an open pipe");
        if let Err(error) = stdin.write_all(format!("{line}\n").as_bytes()) {
            panic!("cannot send `{line}`: {error}\n{self}");
        }
    }

    /// Sends a signal such as `INT` to the process alone.
    #[cfg(unix)]
    #[track_caller]
    pub fn signal(&mut self, name: &str) {
        use crate::workspace::CommandExt;
        assert!(self.is_alive(), "it has ended\n{self}");
        crate::must(std::process::Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.pid())]).read());
    }

    /// Ends the process alone, without warning.
    pub fn kill(&mut self) {
        self.group.child.kill().expect("it is a child");
    }

    pub fn is_alive(&mut self) -> bool {
        self.group.exit_code().is_none()
    }

    /// So far.
    pub fn stdout(&self) -> String {
        self.streams[0].text(self.system)
    }

    pub fn stderr(&self) -> String {
        self.streams[1].text(self.system)
    }

    /// Closes standard input, and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Run {
        drop(self.group.child.stdin.take());
        let code = self.wait("its end", |running| running.group.exit_code());
        Run { code, stdout: self.stdout(), stderr: self.stderr(), dir: self.dir.clone(), ended: self }
    }

    #[track_caller]
    fn wait<T>(&mut self, what: &str, mut look: impl FnMut(&mut Running) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            let was_over = self.group.is_over();
            if let Some(found) = look(self) {
                return found;
            }
            assert!(!was_over, "it ended with {:?} before {what}\n{self}", self.group.exit_code());
            assert!(start.elapsed() < self.timeout, "waited {:?} in vain for {what}\n{self}", self.timeout);
            thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
    }
}

impl Stream {
    fn bytes(&self) -> Vec<u8> {
        fs::read(self.file.path()).expect("the stream's file is readable")
    }

    fn text(&self, system: System) -> String {
        let text = String::from_utf8_lossy(&self.bytes()).into_owned();
        if system == System::Windows { text.replace("\r\n", "\n") } else { text }
    }

    fn pass_line(&mut self, wanted: &str, system: System) -> Option<String> {
        let text = self.text(system);
        let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let (index, line) = lines.enumerate().skip(self.lines_passed).find(|(_, line)| line.contains(wanted))?;
        self.lines_passed = index + 1;
        Some(line.to_owned())
    }
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "$ cd {} && {}", self.dir.path().display(), self.command)?;
        write!(f, "--- standard output\n{}--- standard error\n{}", self.stdout(), self.stderr())
    }
}

/// It displays as the command with all that it printed. Descendants that outlived the command end when it is dropped.
pub struct Run {
    /// 128 + the signal, if one ended it. Wine passes on only the low 8 bits.
    pub code: i32,
    /// With LF for the CRLF of Windows programs.
    pub stdout: String,
    pub stderr: String,
    pub dir: Scratch,
    ended: Running,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Run {
        assert!(self.code == code, "expected exit code {code}\n{self}");
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Run {
        assert!(self.stderr.contains(text), "expected `{text}` on standard error\n{self}");
        self
    }

    pub fn stdout_bytes(&self) -> Vec<u8> {
        self.ended.streams[0].bytes()
    }

    /// `tapline-report/result.json`.
    #[track_caller]
    pub fn result(&self) -> Results {
        let path = self.dir.join("tapline-report/result.json");
        assert!(path.exists(), "there is no result\n{self}");
        Results::read(path)
    }

    /// Every `tapline-report/snapshot-*.json`, in no order. One that does not parse fails the test.
    #[track_caller]
    pub fn snapshots(&self) -> Vec<Results> {
        let is_snapshot =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"snapshot-"));
        files_in(&self.dir.join("tapline-report"), &["json"])
            .into_iter()
            .filter(is_snapshot)
            .map(Results::read)
            .collect()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}--- exit code {}", self.ended, self.code)
    }
}
