use tapline_core::Pid;

use crate::{Launch, Module, ProcessInfo, Result, Tracer};

/// Starts a program, stopped before its first instruction.
pub fn launch(_launch: &Launch) -> Result<Box<dyn Tracer>> {
    todo!()
}

/// Takes control of a running process, and pauses it.
pub fn attach(_pid: Pid, _follow_children: bool) -> Result<Box<dyn Tracer>> {
    todo!()
}

/// The modules of a running process, which is not disturbed.
pub fn modules_of(_pid: Pid) -> Result<Vec<Module>> {
    todo!()
}

pub fn list_processes() -> Result<Vec<ProcessInfo>> {
    todo!()
}
