//! The leak engine's state over a whole run.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tapline_binary::Binary;
use tapline_core::{Address, Detour, Gap, GapKind, Pid};
use tapline_model::{Family, Leaks};
use tapline_process::{Module, Origin, Process, Result};

use crate::allocators::Survey;
use crate::findings::Findings;
use crate::module::{LoadedModule, stable_hash};
use crate::scan::Effort;
use crate::sites::SiteBuilder;
use crate::symbols::Symbolizer;
use crate::target::Target;
use crate::{Settings, StackWalk};

pub struct Engine {
    settings: Settings,
    /// By the address of the binary, which the entry keeps alive.
    surveys: FxHashMap<usize, (Arc<Binary>, Arc<Survey>)>,
    targets: FxHashMap<Pid, Target>,
    latest: BTreeMap<Pid, Findings>,
    /// Of processes that are gone, whose ids may be used again.
    ended: Vec<Findings>,
    has_hooked: bool,
    gaps: Vec<Gap>,
    symbolizer: Symbolizer,
    generated: String,
}

impl Engine {
    pub fn new(settings: Settings) -> Engine {
        Engine {
            symbolizer: Symbolizer::new(settings.resolve_symbols),
            settings,
            surveys: FxHashMap::default(),
            targets: FxHashMap::default(),
            latest: BTreeMap::new(),
            ended: Vec::new(),
            has_hooked: false,
            gaps: Vec::new(),
            generated: String::new(),
        }
    }

    /// Does the slow work for a binary ahead of `load`, so that an attached process is not paused for it.
    pub fn prepare(&mut self, binary: &Arc<Binary>) {
        self.survey(binary);
        if self.settings.stack_walk == StackWalk::UnwindData {
            binary.unwind_rows();
        }
    }

    fn survey(&mut self, binary: &Arc<Binary>) -> Arc<Survey> {
        let survey = || (binary.clone(), Arc::new(Survey::of(binary, &self.settings)));
        self.surveys.entry(Arc::as_ptr(binary) as usize).or_insert_with(survey).1.clone()
    }

    pub fn start(&mut self, process: &mut dyn Process, origin: Origin) -> Result<()> {
        let info = process.info();
        self.latest.remove(&info.pid);
        self.targets.insert(info.pid, Target::new(origin));
        if origin == Origin::Attached {
            let problem = "blocks from before the attach are not reported, and stale pointers in them can hide leaks";
            let gap = Gap::new(GapKind::LateAttach, info.program.display(), problem);
            self.gaps.push(gap.with_remedy("take snapshots, and compare them with `tapline diff`"));
        }
        Ok(())
    }

    /// Hooks the allocators of newly loaded modules.
    pub fn load(&mut self, process: &mut dyn Process, modules: &[(Module, Arc<Binary>)]) -> Result<Vec<Detour>> {
        let describe = |(module, binary): &(Module, Arc<Binary>)| {
            let (build, path) = (binary.build_id().bytes(), module.path.as_os_str().as_encoded_bytes());
            Arc::new(LoadedModule {
                path: module.path.clone(),
                base: module.base,
                size: module.size,
                is_program: module.is_program,
                binary: binary.clone(),
                survey: self.survey(binary),
                identity: stable_hash(build.clone()),
                place_identity: stable_hash(build.chain(path.iter().copied())),
            })
        };
        let modules: Vec<_> = modules.iter().map(describe).collect();
        let Some(target) = self.targets.get_mut(&process.info().pid) else { return Ok(Vec::new()) };
        let detours = target.load(process, &modules, &self.settings, &mut self.gaps)?;

        let active = target.tracking.iter().flat_map(|tracking| tracking.hooks.all()).filter(|hook| hook.is_active);
        let mut signatures = active.filter_map(|hook| Some(&hook.purpose.as_ref()?.signature));
        self.has_hooked |= signatures.any(|found| {
            found.role.makes_blocks() && found.family.is_some_and(|family| self.settings.families.contains(&family))
        });
        Ok(detours)
    }

    pub fn unload(&mut self, process: &mut dyn Process, base: Address) -> Result<()> {
        let tracking = self.targets.get_mut(&process.info().pid).and_then(|target| target.tracking.as_mut());
        tracking.map_or(Ok(()), |tracking| tracking.unload(process, base))
    }

    /// The child answers only for the blocks that it allocates itself.
    pub fn fork(&mut self, parent: Pid, child: &mut dyn Process) -> Result<()> {
        let Some(target) = self.targets.get(&parent).cloned() else { return Ok(()) };
        let target = self.targets.entry(child.info().pid).insert_entry(target).into_mut();
        target.tracking.as_mut().map_or(Ok(()), |tracking| tracking.follow_into(child))
    }

    /// Pauses the process and sorts its outstanding blocks. The findings replace its earlier ones.
    pub fn scan(&mut self, process: &mut dyn Process) -> Result<()> {
        self.examine(process, Effort::Judge)
    }

    /// As `scan`, but only counts blocks, all as reachable, and does not pause the process.
    pub fn sample(&mut self, process: &mut dyn Process) -> Result<()> {
        self.examine(process, Effort::Count)
    }

    fn examine(&mut self, process: &mut dyn Process, effort: Effort) -> Result<()> {
        let pid = process.info().pid;
        if let Some(target) = self.targets.get(&pid) {
            let pending = Findings::capture(process, target, &self.settings, effort)?;
            self.latest.insert(pid, pending.analyse()?);
        }
        Ok(())
    }

    /// Pauses the process and restores its code.
    pub fn remove(&mut self, process: &mut dyn Process) -> Result<()> {
        let tracking = self.targets.remove(&process.info().pid).and_then(|target| target.tracking);
        tracking.map_or(Ok(()), |mut tracking| tracking.remove(process))
    }

    /// The process has ended or been released. Its last findings stay.
    pub fn forget(&mut self, pid: Pid) {
        self.targets.remove(&pid);
        self.ended.extend(self.latest.remove(&pid));
    }

    /// Whether any allocator of the chosen families has been hooked in any process.
    pub fn has_hooked(&self) -> bool {
        self.has_hooked
    }

    /// The first hook that failed, which may be why there is none.
    pub fn first_refusal(&self) -> Option<&Gap> {
        self.gaps.iter().find(|gap| gap.kind == GapKind::RefusedHook)
    }

    /// Every process's last findings. Resolves symbols, so let the targets run first.
    pub fn leaks(&mut self) -> (Leaks, Vec<Gap>) {
        let mut builder = SiteBuilder::new(&self.settings, &mut self.symbolizer);
        self.ended.iter().chain(self.latest.values()).for_each(|findings| builder.add(findings));
        let mut built = builder.finish();
        self.generated = built.generated;
        built.gaps.extend(self.gaps.iter().cloned().chain(self.missing_custom_allocators()));
        built.gaps.sort();
        built.gaps.dedup();
        (built.leaks, built.gaps)
    }

    /// Suppressions that would hide the failing sites of the last call of [`Engine::leaks`].
    pub fn generated_suppressions(&self) -> String {
        self.generated.clone()
    }

    fn missing_custom_allocators(&self) -> impl Iterator<Item = Gap> {
        let declared = self.settings.custom.iter().filter(|_| self.settings.families.contains(&Family::Custom));
        let found = || self.surveys.values().flat_map(|(_, survey)| &survey.candidates);
        declared.filter(move |custom| !found().any(|candidate| candidate.signature == custom.0)).map(|custom| {
            Gap::new(GapKind::RefusedHook, &custom.0.name, "no module has a function of this name")
                .with_remedy("check the name, and that the function is neither stripped nor inlined")
        })
    }
}
