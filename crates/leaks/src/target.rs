//! One process: its agent, modules and hooks.

use std::sync::Arc;

use tapline_binary::{Format, UnwindRow};
use tapline_core::{Address, Detour, Gap, GapKind};
use tapline_process::{Error, Origin, Process, Result};
use tapline_report::model::Family;

use crate::agent::{Agent, Image, ModuleTable};
use crate::allocators::{Candidate, Role, Unwinder};
use crate::calls::open_calls;
use crate::hook::{Abi, Hooks, Installed};
use crate::module::LoadedModule;
use crate::{Settings, StackWalk};

/// Whether a call is nested in another shows only this far up the stack.
const MIN_WALK: u32 = 24;
/// Room for the frames of allocators that have no hook of their own, which are left out later.
const EXTRA_WALK: u32 = 2;

#[derive(Clone)]
pub struct Target {
    /// Until the first module arrives, and if the agent cannot be mapped, there is none.
    pub tracking: Option<Tracking>,
    /// Whether every allocation since the program's start has been seen.
    pub saw_everything: bool,
    pub is_stripped: bool,
    /// Whether code of the next modules may be running already.
    is_attaching: bool,
    has_failed: bool,
    /// The one that the first modules throw through.
    unwinder: Option<Unwinder>,
}

#[derive(Clone)]
pub struct Tracking {
    pub abi: Abi,
    pub agent: Agent,
    pub modules: ModuleTable,
    pub hooks: Hooks,
}

impl Target {
    pub fn new(origin: Origin) -> Target {
        let is_attaching = origin == Origin::Attached;
        Target {
            tracking: None,
            saw_everything: !is_attaching,
            is_stripped: false,
            is_attaching,
            has_failed: false,
            unwinder: None,
        }
    }

    /// A process without room for the agent runs on unobserved, with a gap to say so.
    pub fn load(
        &mut self,
        process: &mut dyn Process,
        modules: &[Arc<LoadedModule>],
        settings: &Settings,
        gaps: &mut Vec<Gap>,
    ) -> Result<Vec<Detour>> {
        self.is_stripped |= modules.iter().any(|module| module.is_program && !module.binary.has_symbol_table());
        if self.has_failed || modules.is_empty() {
            return Ok(Vec::new());
        }
        match self.try_load(process, modules, settings, gaps) {
            Err(error) if !matches!(error, Error::Gone(_)) => {
                self.saw_everything = false;
                self.has_failed = self.tracking.is_none();
                gaps.push(Gap::new(
                    GapKind::RefusedHook,
                    modules[0].path.display(),
                    format!("its allocators are not hooked: {error}"),
                ));
                Ok(Vec::new())
            }
            outcome => outcome,
        }
    }

    fn try_load(
        &mut self,
        process: &mut dyn Process,
        modules: &[Arc<LoadedModule>],
        settings: &Settings,
        gaps: &mut Vec<Gap>,
    ) -> Result<Vec<Detour>> {
        let is_attaching = std::mem::take(&mut self.is_attaching);
        let tracking = match &mut self.tracking {
            Some(tracking) => tracking,
            None => {
                let Some(image) = Image::embedded(process.bitness()) else {
                    self.has_failed = true;
                    let gap = Gap::new(
                        GapKind::RefusedHook,
                        process.info().program.display(),
                        "it is a 32-bit program, and this build of tapline has no 32-bit agent",
                    );
                    gaps.push(gap.with_remedy("run `rustup target add i686-pc-windows-msvc`, and build tapline again"));
                    return Ok(Vec::new());
                };
                let abi = Abi::new(modules[0].binary.format(), process.bitness());
                self.tracking.insert(Tracking::start(process, abi, image, is_attaching, settings)?)
            }
        };
        if !tracking.add_modules(process, modules, settings)? {
            gaps.push(Gap::new(
                GapKind::TableFull,
                modules[0].path.display(),
                "stacks end here, since the process has loaded too many modules",
            ));
        }

        let unwinder = modules.iter().find_map(|module| module.unwinder()).or(self.unwinder);
        self.unwinder = self.unwinder.or(unwinder);
        let mut prepared = Vec::new();
        for module in modules {
            let (abi, watches_frees) = (tracking.abi, settings.families.contains(&Family::Virtual));
            let mut refuse = |name: &str, why: &str| {
                self.saw_everything = false;
                gaps.push(Gap::new(
                    GapKind::RefusedHook,
                    format!("{name} in {}", module.path.display()),
                    format!("it is not hooked, since {why}"),
                ));
            };
            let mut wanted = Vec::new();
            for candidate in &module.survey.candidates {
                match (objection(candidate, module, unwinder), &candidate.plan) {
                    (Some(Objection::Harmless), _) => {}
                    (Some(Objection::Blinding(why)), _) => refuse(candidate.name(), &why),
                    (None, Ok(plan)) => {
                        let is_public = candidate.is_exported && !module.is_program;
                        wanted.push((
                            candidate,
                            *plan,
                            abi.behaviour(&candidate.signature, &tracking.agent.entries, is_public, watches_frees),
                        ));
                    }
                    (None, Err(_)) => {}
                }
            }
            let outcomes = tracking.hooks.prepare(process, &tracking.agent, module, &wanted)?;
            let refused = wanted.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_err());
            let blind: Vec<_> = refused
                .map(|((candidate, ..), _)| &candidate.signature)
                .filter(|signature| signature.role.ends_blocks())
                .map(|signature| signature.family)
                .collect();
            for ((candidate, ..), outcome) in wanted.iter().zip(outcomes) {
                match outcome {
                    Ok(_) if candidate.signature.role.makes_blocks() && blind.contains(&candidate.signature.family) => {
                        refuse(candidate.name(), "its blocks could not be seen to be freed");
                    }
                    Ok(hook) => prepared.push(hook),
                    Err(why) => refuse(candidate.name(), &why),
                }
            }
            if module.survey.hides_com_allocator {
                let gap = Gap::new(
                    GapKind::RefusedHook,
                    module.path.display(),
                    "its IMalloc methods were not found, so their blocks count as heap",
                );
                gaps.push(gap.with_remedy("add its PDB with --symbol-path"));
            }
        }
        tracking.hooks.apply(process, &prepared, is_attaching)?;
        Ok(prepared.into_iter().map(|hook| hook.detour).collect())
    }
}

enum Objection {
    /// Its calls are seen further in, or do not matter.
    Harmless,
    Blinding(String),
}

/// Why a function is left alone.
fn objection(candidate: &Candidate, module: &LoadedModule, unwinder: Option<Unwinder>) -> Option<Objection> {
    let (signature, survey) = (&candidate.signature, &module.survey);
    let is_thin = signature.label.starts_with("operator") && !survey.runtime.has_own_allocator();
    // An exception must get past the agent's frame. A pool in a program without an unwinder throws none.
    let stops_exceptions = signature.throws
        && signature.role.needs_result()
        && module.binary.format() == Format::Elf
        && module.unwinder().or(unwinder).map_or(!signature.is_custom(), |unwinder| unwinder != Unwinder::Libgcc);
    let why = match (&candidate.plan, survey.missing_release(signature.family)) {
        (Err(why), _) => why.clone(),
        (_, Some(release)) if signature.role.makes_blocks() => format!("{} cannot be", release.name()),
        _ if stops_exceptions => "only libgcc's unwinder can take an exception through a hook".to_owned(),
        _ => return None,
    };
    Some(if is_thin || signature.family.is_none() { Objection::Harmless } else { Objection::Blinding(why) })
}

impl Tracking {
    fn start(
        process: &mut dyn Process,
        abi: Abi,
        image: &Image,
        is_attaching: bool,
        settings: &Settings,
    ) -> Result<Tracking> {
        let earlier = if is_attaching { Agent::find(process, image)? } else { None };
        let tracking = match earlier {
            Some(agent) => {
                let (hooks, modules) = (Hooks::adopt(process, &agent)?, ModuleTable::adopt(process, &agent)?);
                agent.clear(process)?;
                Tracking { abi, agent, modules, hooks }
            }
            None => Tracking {
                abi,
                agent: Agent::map(process, image)?,
                modules: ModuleTable::default(),
                hooks: Hooks::default(),
            },
        };
        tracking.agent.set_depth(process, MIN_WALK.max(settings.stack_depth + EXTRA_WALK))?;
        Ok(tracking)
    }

    fn add_modules(
        &mut self,
        process: &mut dyn Process,
        modules: &[Arc<LoadedModule>],
        settings: &Settings,
    ) -> Result<bool> {
        for module in modules {
            if let Some(function) = module.survey.runtime.system_allocator {
                self.agent.set_system_allocator(process, module.base + function)?;
            }
        }
        let with_rows: Vec<_> = modules.iter().map(|module| (module.clone(), rows_for(module, settings))).collect();
        self.modules.load(process, &self.agent, &with_rows)
    }

    pub fn unload(&mut self, process: &mut dyn Process, base: Address) -> Result<()> {
        if let Some(module) = self.modules.unload(process, &self.agent, base)? {
            self.hooks.forget_module(&module);
        }
        Ok(())
    }

    /// A call in progress may yet throw, and then the unwinder must still know the agent's frame.
    pub fn remove(&mut self, process: &mut dyn Process) -> Result<()> {
        let threads = process.threads()?;
        let may_throw = threads.iter().any(|thread| {
            let pc = thread.registers.pc;
            let is_entering = self.agent.code().contains(&pc) || self.hooks.is_in_stub(pc);
            let calls = open_calls(process, thread, &self.hooks);
            calls.iter().any(|call| call.signature.throws)
                || (is_entering && calls.is_empty() && self.hooks.may_throw())
        });
        let is_needed = |installed: &Installed| {
            may_throw && installed.purpose.as_ref().is_some_and(|purpose| purpose.signature.role == Role::FindFde)
        };
        self.hooks.remove(process, |installed| !is_needed(installed))?;
        self.agent.clear(process)
    }
}

/// With frame pointers chosen, allocators still get their rows: nested calls must be told from the program's own.
fn rows_for<'a>(module: &'a LoadedModule, settings: &Settings) -> &'a [UnwindRow] {
    let is_runtime = !module.is_program && !module.survey.candidates.is_empty();
    if settings.stack_walk == StackWalk::UnwindData || is_runtime { module.binary.unwind_rows() } else { &[] }
}
