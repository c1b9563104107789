//! The coverage engine: line tables become one-shot probes, and probes that fired become coverage.
#![forbid(unsafe_code)]

mod select;
mod settings;

use std::sync::Arc;

pub use select::{AddedLines, Filter, LinePattern, Pattern, SettingError, Substitution};
pub use settings::{AllocatorNamer, Settings};
use tapline_binary::Binary;
use tapline_core::{Address, Detour, Gap, Pid};
use tapline_process::{Module, Process, Result, Trap};
use tapline_report::model::Coverage;

pub struct Engine {}

impl Engine {
    pub fn new(_settings: Settings) -> Engine {
        todo!()
    }

    /// Does the slow work for a binary ahead of `load`, so that an attached process is not paused for it.
    pub fn prepare(&mut self, _binary: &Arc<Binary>) {
        todo!()
    }

    /// Arms a module's probes. The bytes under `detours` are not touched.
    pub fn load(
        &mut self,
        _process: &mut dyn Process,
        _module: &Module,
        _binary: &Arc<Binary>,
        _detours: &[Detour],
    ) -> Result<()> {
        todo!()
    }

    pub fn unload(&mut self, _pid: Pid, _base: Address) {
        todo!()
    }

    pub fn fork(&mut self, _parent: Pid, _child: &mut dyn Process) -> Result<()> {
        todo!()
    }

    /// Where the thread goes on, if the trap was a probe.
    pub fn trap(&mut self, _process: &mut dyn Process, _trap: Trap) -> Result<Option<Address>> {
        todo!()
    }

    /// Pauses the process and restores its code.
    pub fn remove(&mut self, _process: &mut dyn Process) -> Result<()> {
        todo!()
    }

    /// After `remove`: where a thread goes on that had trapped at `address`, if that was a probe.
    pub fn resume_at(&self, _pid: Pid, _address: Address) -> Option<Address> {
        todo!()
    }

    /// The process has ended, replaced its program or been released.
    pub fn forget(&mut self, _pid: Pid) {
        todo!()
    }

    pub fn has_lines(&self) -> bool {
        todo!()
    }

    /// If no line has been found to cover: why, what there was instead, and what to do, as one message.
    pub fn why_no_lines(&self) -> Option<String> {
        todo!()
    }

    /// Whether a name in a diff fits several sources, which makes the result wrong.
    pub fn diff_error(&self) -> Option<SettingError> {
        todo!()
    }

    pub fn coverage(&self) -> (Coverage, Vec<Gap>) {
        todo!()
    }
}
