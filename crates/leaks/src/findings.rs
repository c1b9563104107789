//! What one scan of one process found.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tapline_core::{Gap, GapKind};
use tapline_model::{Family, HookedModule, Kind, LeakModule, LeakProcess};
use tapline_process::{Process, Result};

use crate::Settings;
use crate::agent::{Block, StackId};
use crate::module::LoadedModule;
use crate::scan::{Inventory, Scan};
use crate::target::{Sight, Target, Tracking};
use crate::trace::Trace;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub stack: StackId,
    pub kind: Kind,
    /// For indirect blocks, the stack of the lost one that they hang from: suppressing that hides them too.
    pub leader: Option<StackId>,
}

/// How many blocks of each size are in each group.
pub struct Tally {
    pub counts: FxHashMap<(Group, u64), u64>,
    sizes: RangeInclusive<u64>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, block: &Block, kind: Kind, leader: Option<StackId>) {
        if self.sizes.contains(&block.size) {
            *self.counts.entry((Group { stack: block.stack, kind, leader }, block.size)).or_default() += 1;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Judge,
    /// All blocks count as reachable, and the process runs on.
    Count,
}

pub struct Findings {
    pub process: LeakProcess,
    pub modules: Vec<Arc<LoadedModule>>,
    pub traces: FxHashMap<StackId, Trace>,
    pub tally: Tally,
    pub gaps: Vec<Gap>,
}

impl Findings {
    pub fn take(process: &mut dyn Process, target: &Target, settings: &Settings, effort: Effort) -> Result<Findings> {
        let info = process.info();
        let mut findings = Findings {
            process: LeakProcess {
                run: 0,
                pid: info.pid,
                parent: info.parent,
                program: info.program.to_string_lossy().into_owned(),
                command: info.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
                allocations: 0,
                hooks: target.tracking.as_ref().map(|tracking| hooked(tracking, settings)).unwrap_or_default(),
                pause_ms: 0,
                ended: false,
                left: None,
            },
            modules: Vec::new(),
            traces: FxHashMap::default(),
            tally: Tally { counts: FxHashMap::default(), sizes: settings.sizes.clone() },
            gaps: Vec::new(),
        };
        match &target.tracking {
            Some(tracking) if !findings.process.hooks.is_empty() => {
                findings.fill(process, tracking, target.sight, settings, effort)?;
            }
            _ => findings.gaps.push(no_allocator(&findings.process.program, target)),
        }
        Ok(findings)
    }

    fn fill(
        &mut self,
        process: &mut dyn Process,
        tracking: &Tracking,
        sight: Sight,
        settings: &Settings,
        effort: Effort,
    ) -> Result<()> {
        if effort == Effort::Judge {
            process.pause()?;
        }
        let judges_mappings = settings.families.contains(&Family::Virtual);
        let (blocks, mappings) = tracking.agent.allocations(process)?;
        self.process.allocations = blocks.saturating_add(if judges_mappings { mappings } else { 0 });

        let inventory = Inventory::take(process, tracking)?;
        let dropped = tracking.agent.totals(process)?.dropped;
        if effort == Effort::Judge {
            let omits_malloc = !tracking.abi.has_heap_below_malloc() && !settings.families.contains(&Family::Crt);
            let sight = if dropped != 0 || omits_malloc || inventory.is_damaged { Sight::Partial } else { sight };
            Scan { tracking, inventory: &inventory, sight, judges_mappings }.run(process, &mut self.tally)?;
        } else {
            let all = inventory.blocks.iter().chain(inventory.mappings.iter().map(|(block, _)| block));
            all.for_each(|block| self.tally.add(block, Kind::Reachable, None));
        }

        let subject = self.process.pid.named(&self.process.program);
        if dropped != 0 {
            let problem = format!("{dropped} allocations were not recorded, for lack of memory or of room in a table");
            self.gaps.push(
                Gap::new(GapKind::TableFull, &subject, problem)
                    .with_remedy("raise its memory limit, or lower --stack-depth"),
            );
        }
        if inventory.is_damaged {
            let problem = "it overwrote tapline's records, so blocks are missing and the numbers may be wrong";
            let gap = Gap::new(GapKind::UnobservedProcess, &subject, problem);
            self.gaps.push(gap.with_remedy("look for a stray write with a memory checker"));
        }

        self.traces = inventory.traces;
        self.tally.counts.retain(|(group, _), _| settings.families.contains(&self.traces[&group.stack].family));
        let on_stacks =
            self.traces.values().flat_map(|trace| trace.callers.iter().filter_map(|caller| caller.module()));
        let mut seen = FxHashSet::default();
        let modules = tracking.modules.loaded().chain(on_stacks);
        self.modules = modules.filter(|module| seen.insert((module.base, module.identity))).cloned().collect();
        Ok(())
    }

    pub fn stored_modules(&self) -> impl Iterator<Item = LeakModule> {
        self.modules.iter().map(|module| LeakModule {
            run: 0,
            pid: self.process.pid,
            path: module.path.to_string_lossy().into_owned(),
            build_id: module.binary.build_id().to_owned(),
            base: module.base.0,
            size: module.size,
        })
    }
}

fn hooked(tracking: &Tracking, settings: &Settings) -> Vec<HookedModule> {
    let mut modules: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for purpose in tracking.hooks.all().iter().filter_map(|installed| installed.purpose.as_ref()) {
        if purpose.signature.family.is_some_and(|family| settings.families.contains(&family)) {
            modules.entry(purpose.module.path.to_string_lossy().into_owned()).or_default().insert(purpose.name.clone());
        }
    }
    modules
        .into_iter()
        .map(|(module, functions)| HookedModule { module, functions: functions.into_iter().collect() })
        .collect()
}

fn no_allocator(program: &str, target: &Target) -> Gap {
    let gap = Gap::new(GapKind::NoAllocator, program, "no allocator of the chosen families is hooked in it");
    if target.is_stripped {
        gap.with_remedy("it is stripped, so if it is linked statically, pass --symbol-path with its debug file, or run an unstripped copy")
    } else {
        gap.with_remedy("see `tapline inspect`, and name an allocator of its own with --custom-allocator")
    }
}
