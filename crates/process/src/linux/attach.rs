//! Taking control of a running process, or just looking at it.

use tapline_core::Pid;

use super::events::is_32_bit;
use super::link_map::LoaderState;
use super::memory::Memory;
use super::modules::Modules;
use super::procfs::{self, Facts, Layout};
use super::relay::Relay;
use super::tracer::Ptracer;
use super::tree::{Due, Tree};
use super::{os_error, refusal};
use crate::{Error, Module, Origin, ProcessInfo, Result, Tracer};

/// Takes control of a running process, and pauses it.
pub fn attach(pid: Pid, follow_children: bool) -> Result<Box<dyn Tracer>> {
    check_is_process(pid)?;
    let mut tracer = Ptracer::new(Tree::new(pid, Origin::Attached, follow_children, Relay::new(Origin::Attached)));
    let tree = tracer.tree();
    tree.seize_threads(pid)?;
    tree.check_observable(pid)?;
    // An exec came before we knew it, and an end may have been only that of the threads that we had by then.
    let is_alive = tree.tasks_of(pid).any(|(_, task)| !task.is_dying());
    let is_void = |due: &Due| matches!(due, Due::Start(_)) || (is_alive && matches!(due, Due::Ending | Due::Ended(_)));
    tree.due.retain(|(about, due)| *about != pid || !is_void(due));
    tree.due.push_front((pid, Due::Start(Some(Origin::Attached))));
    tree.prepare_event()?;
    match tree.gaps.pop_if(|_| !tree.tracees.contains_key(&pid)) {
        Some(gap) => Err(refused(pid, &gap.problem, &gap.remedy.unwrap_or_default())),
        None => Ok(Box::new(tracer)),
    }
}

impl Tree {
    fn check_observable(&self, pid: Pid) -> Result<()> {
        let tid = self.living_thread(pid);
        if is_32_bit(&self.regs(tid).map_err(|_| Error::NoSuchProcess(pid))?) {
            return Err(refused(pid, "it is a 32-bit program", "build it for x86-64"));
        }
        // A filter may kill the process for a call that we make it run, and reading one takes the same privilege as
        // suspending it. Those that tapline has too are its container's, and allow what any program needs.
        let filters = |tid| Facts::of(tid).map_or(0, |facts| facts.seccomp_filters());
        let ours = filters(procfs::own_tid());
        if self.tasks_of(pid).any(|(tid, _)| filters(tid) > ours) {
            let remedy = "run tapline as root outside any container, or start the program under tapline";
            let unable = |_| refused(pid, "its seccomp filter might kill it for tapline's system calls", remedy);
            tid.suspend_seccomp(true).and_then(|()| tid.suspend_seccomp(false)).map_err(unable)?;
        }
        Ok(())
    }
}

fn refused(pid: Pid, why: &str, remedy: &str) -> Error {
    Error::Refused { target: format!("process {pid}"), why: why.into(), remedy: remedy.into() }
}

fn check_is_process(pid: Pid) -> Result<()> {
    match Facts::of(pid.into()).ok().and_then(|facts| facts.group()) {
        Some(group) if group == pid => Ok(()),
        Some(group) => Err(refused(pid, "it is only a thread", &format!("name its process, {group}"))),
        None => Err(Error::NoSuchProcess(pid)),
    }
}

/// The modules of a running process, which is not disturbed.
pub fn modules_of(pid: Pid) -> Result<Vec<Module>> {
    check_is_process(pid)?;
    let tid = procfs::living_thread(pid).ok_or(Error::NoSuchProcess(pid))?;
    let refusal = |error| refusal::explain(format!("process {pid}"), tid, &error);
    let memory = Memory::open(pid, tid).map_err(refusal)?;
    let mut modules = Modules::new(&memory, tid, Layout::of(tid).map_err(refusal)?)?;
    if let Some(rendezvous) = modules.find_rendezvous(&memory) {
        modules.update(&memory, tid, &LoaderState::read(&memory, rendezvous)?)?;
    }
    Ok(modules.loaded.into_iter().map(|loaded| loaded.module).collect())
}

/// Every process that runs a program, but for this one.
pub fn list_processes() -> Result<Vec<ProcessInfo>> {
    let others =
        procfs::processes().map_err(os_error("list processes"))?.into_iter().filter(|&tid| tid != procfs::own_tid());
    Ok(others.map(|tid| procfs::describe(tid.as_pid(), tid)).filter(|info| !info.command.is_empty()).collect())
}
