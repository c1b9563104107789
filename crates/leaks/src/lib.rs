//! The leak engine.
#![forbid(unsafe_code)]

mod settings;

use std::sync::Arc;

pub use settings::{MAX_STACK_DEPTH, Settings, StackWalk};
use tapline_binary::Binary;
use tapline_core::{Address, Detour, Gap, Pid};
use tapline_process::{Module, Origin, Process, Result};
use tapline_report::model::{Family, Leaks};

/// One function of a user's own allocator, parsed from text such as `pool_alloc(pool, size)`.
#[derive(Clone, Debug)]
pub struct CustomAllocator {}

impl std::str::FromStr for CustomAllocator {
    type Err = String;
    fn from_str(_text: &str) -> std::result::Result<CustomAllocator, String> {
        todo!()
    }
}

/// An allocator function that a binary defines.
pub struct FoundAllocator {
    pub name: String,
    pub family: Family,
    /// Why it cannot be hooked.
    pub refusal: Option<String>,
}

/// What `tapline inspect` shows of a binary.
pub fn inspect(_binary: &Binary, _settings: &Settings) -> Vec<FoundAllocator> {
    todo!()
}

/// The name to show for a function, if a call to it is an allocation site.
pub fn allocation_site_name(_symbol: &str, _settings: &Settings) -> Option<String> {
    todo!()
}

pub struct Engine {}

impl Engine {
    pub fn new(_settings: Settings) -> Engine {
        todo!()
    }

    /// Does the slow work for a binary ahead of `load`, so that an attached process is not paused for it.
    pub fn prepare(&mut self, _binary: &Arc<Binary>) {
        todo!()
    }

    pub fn start(&mut self, _process: &mut dyn Process, _origin: Origin) -> Result<()> {
        todo!()
    }

    /// Hooks the allocators of newly loaded modules.
    pub fn load(&mut self, _process: &mut dyn Process, _modules: &[(Module, Arc<Binary>)]) -> Result<Vec<Detour>> {
        todo!()
    }

    pub fn unload(&mut self, _process: &mut dyn Process, _base: Address) -> Result<()> {
        todo!()
    }

    pub fn fork(&mut self, _parent: Pid, _child: &mut dyn Process) -> Result<()> {
        todo!()
    }

    /// Pauses the process and sorts its outstanding blocks. The findings replace its earlier ones.
    pub fn scan(&mut self, _process: &mut dyn Process) -> Result<()> {
        todo!()
    }

    /// As `scan`, but only counts blocks, all as reachable, and does not pause the process.
    pub fn sample(&mut self, _process: &mut dyn Process) -> Result<()> {
        todo!()
    }

    /// Pauses the process and restores its code.
    pub fn remove(&mut self, _process: &mut dyn Process) -> Result<()> {
        todo!()
    }

    /// The process has ended or been released. Its last findings stay.
    pub fn forget(&mut self, _pid: Pid) {
        todo!()
    }

    /// Whether any allocator of the chosen families has been hooked in any process.
    pub fn has_hooked(&self) -> bool {
        todo!()
    }

    /// Every process's last findings. Resolves symbols, so let the targets run first.
    pub fn leaks(&mut self) -> (Leaks, Vec<Gap>) {
        todo!()
    }
}
