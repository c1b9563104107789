//! What a scan needs to know about a process's modules, and about tapline's own memory in it.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use tapline_binary::Format;
use tapline_core::Address;
use tapline_heap::{Block, Layout, Runtime, StackId};
use tapline_process::{Result, Snapshot};

use crate::hook::STUB_SIZE;
use crate::module::LoadedModule;
use crate::suppress::is_kept_by_runtime;
use crate::target::Tracking;
use crate::trace::Trace;

pub fn layout(snapshot: &Snapshot, tracking: &Tracking) -> Result<Layout> {
    let stubs =
        tracking.hooks.all().iter().map(|installed| Address(installed.hook.stub)).map(|stub| stub..stub + STUB_SIZE);
    let modules = || tracking.modules.loaded();
    let allocator_data = modules().flat_map(|module| {
        let runtime = &module.survey.runtime;
        let whole = runtime.is_allocator_library.then(|| module.range());
        runtime.allocator_data.iter().map(|variable| module.place(variable)).chain(whole)
    });
    let glibcs = modules().filter(|module| module.survey.runtime.has_glibc_malloc);
    let main_arenas = glibcs.filter_map(|module| match &module.survey.runtime.main_arena {
        Some(arena) => Some(module.place(arena)),
        None => (!module.is_program).then(|| module.range()),
    });
    Ok(Layout {
        tapline: tracking.agent.memory(snapshot)?.into_iter().chain(tracking.modules.memory()).chain(stubs).collect(),
        elf_modules: modules().filter(|module| module.binary.format() == Format::Elf).map(|elf| elf.range()).collect(),
        allocator_data: allocator_data.collect(),
        main_arenas: main_arenas.collect(),
    })
}

pub struct Modules<'a> {
    /// In address order.
    loaded: Vec<&'a LoadedModule>,
    traces: &'a FxHashMap<StackId, Trace>,
    /// Matching a stack against the built-in suppressions is slow, so each is matched once.
    is_kept: Mutex<FxHashMap<StackId, bool>>,
}

impl<'a> Modules<'a> {
    pub fn new(tracking: &'a Tracking, traces: &'a FxHashMap<StackId, Trace>) -> Modules<'a> {
        let mut loaded: Vec<&LoadedModule> = tracking.modules.loaded().map(|module| &**module).collect();
        loaded.sort_by_key(|module| module.base);
        Modules { loaded, traces, is_kept: Mutex::default() }
    }
}

impl Runtime for Modules<'_> {
    fn keeps(&self, block: &Block) -> bool {
        let answers = || self.is_kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&is_kept) = answers().get(&block.stack) {
            return is_kept;
        }
        let is_kept = is_kept_by_runtime(&self.traces[&block.stack]);
        answers().insert(block.stack, is_kept);
        is_kept
    }

    fn constant_pointer(&self, address: Address) -> Option<Address> {
        let module = self.loaded[..self.loaded.partition_point(|module| module.base <= address)].last()?;
        let place = address.relative_to(module.base).filter(|_| module.range().contains(&address))?;
        Some(module.base + module.binary.pointer_at(place)?)
    }
}
