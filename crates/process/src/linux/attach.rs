//! Taking control of a running process, or just looking at it.

use tapline_core::Pid;

use super::events::is_32_bit;
use super::memory::Memory;
use super::modules::{LinkMap, Modules};
use super::procfs::{self, Facts, Layout};
use super::ptrace::Tid;
use super::relay::Relay;
use super::task::Task;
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
    /// Threads that we have do tell of new ones, but the others do not. So look until all are stopped and none is new.
    fn seize_threads(&mut self, pid: Pid) -> Result<()> {
        loop {
            let mut is_complete = true;
            let threads = procfs::threads(pid).map_err(|_| Error::NoSuchProcess(pid))?;
            for tid in threads {
                if self.tasks.contains_key(&tid) {
                    continue;
                }
                match tid.seize().map_err(|error| (error, Facts::of(tid).ok().filter(|facts| !facts.is_dead()))) {
                    Ok(()) => _ = self.tasks.insert(tid, Task::running(pid, pid)),
                    // An ended first thread stays listed. Any other may have made a thread since we looked.
                    Err((_, None)) if tid == pid.into() => continue,
                    Err((_, None)) => std::thread::yield_now(),
                    // One of ours has just made it, and will tell.
                    Err((_, Some(facts))) if facts.tracer() == Some(own_thread()) => {}
                    Err((error, _)) => return Err(refusal::explain(format!("process {pid}"), tid, &error)),
                }
                is_complete = false;
            }
            self.stop_threads(pid)?;
            self.absorb_available()?;
            if is_complete {
                return self.release_early_children(pid);
            }
        }
    }

    /// A child that was forked while we attached has nothing of ours, and would not have been seen a moment earlier.
    fn release_early_children(&mut self, pid: Pid) -> Result<()> {
        while let Some(index) = self.due.iter().position(|(_, due)| matches!(due, Due::Fork { .. })) {
            if let Some((_, Due::Fork { child })) = self.due.remove(index) {
                self.release(child, &|_| None)?;
            }
        }
        self.stop_threads(pid)
    }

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

fn own_thread() -> Pid {
    // SAFETY: the call has no arguments.
    Tid(unsafe { libc::gettid() }).as_pid()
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
        modules.update(&memory, tid, &LinkMap::read(&memory, rendezvous)?)?;
    }
    Ok(modules.loaded.into_iter().map(|loaded| loaded.module).collect())
}

/// Every process that runs a program, but for this one.
pub fn list_processes() -> Result<Vec<ProcessInfo>> {
    let others =
        procfs::processes().map_err(os_error("list processes"))?.into_iter().filter(|&tid| tid != procfs::own_tid());
    Ok(others.map(|tid| procfs::describe(tid.as_pid(), tid)).filter(|info| !info.command.is_empty()).collect())
}
