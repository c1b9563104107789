//! A child with its descendants, which end when the test is done with them.

use std::io;
use std::process::{Child, Command, ExitStatus};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

pub struct Group {
    pub child: Child,
    /// Once it is, its id may be given to a stranger.
    is_over: bool,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<Group> {
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        Ok(Group { child: command.spawn()?, is_over: false })
    }

    /// The child's, as a shell gives it.
    pub fn exit_code(&mut self) -> Option<i32> {
        self.child.try_wait().expect("it is a child").map(shell_code)
    }

    pub fn is_over(&mut self) -> bool {
        self.is_over = self.is_over || (self.exit_code().is_some() && !self.has_members());
        self.is_over
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.is_over() {
            self.kill();
            _ = self.child.wait();
        }
    }
}

#[cfg(unix)]
impl Group {
    fn has_members(&self) -> bool {
        test_kill_process_group(Pid::from_child(&self.child)).is_ok()
    }

    fn kill(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        // It may have left the group.
        _ = self.child.kill();
    }
}

#[cfg(windows)]
impl Group {
    fn has_members(&self) -> bool {
        false
    }

    fn kill(&mut self) {
        _ = Command::new("taskkill").args(["/f", "/t", "/pid", &self.child.id().to_string()]).output();
    }
}

fn shell_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().expect("it exited")
}
