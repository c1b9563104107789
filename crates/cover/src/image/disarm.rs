//! Takes probes and patches out of a paused process, in bulk.

use tapline_core::x86::{INT3, NOP};
use tapline_core::{Pid, Rva};
use tapline_process::{Process, Result};

use super::{Draft, Image};
use crate::flow::Code;
use crate::plan::{Fact, FunctionPlan, Patch};
use crate::record::Subject;

impl Image {
    /// Puts back every byte of the module.
    pub fn restore(&self, process: &mut dyn Process, subject: &Subject) -> Result<()> {
        self.disarm(process, subject, &Vec::from_iter(self.armed_functions()), |_, _| false)
    }

    /// Takes out of a new child what other processes have seen and `parent` still holds. Else every child of a
    /// forking server would trap on the same lines again.
    pub fn catch_up(&self, child: &mut dyn Process, subject: &Subject, parent: Pid) -> Result<()> {
        let stale = self.armed_functions().filter(|&index| subject.record.has_run_outside(index, parent));
        self.disarm(child, subject, &Vec::from_iter(stale), |index, fact| !subject.record.is_seen(index, fact))
    }

    fn disarm(
        &self,
        process: &mut dyn Process,
        subject: &Subject,
        functions: &[usize],
        is_kept: impl Fn(usize, Fact) -> bool,
    ) -> Result<()> {
        let mut draft = self.draft(process, subject, functions)?;
        for &index in functions {
            self.disarm_function(&mut draft, subject, &subject.plan.functions[index], |fact| is_kept(index, fact));
        }
        draft.write(process)
    }

    fn disarm_function(
        &self,
        draft: &mut Draft,
        subject: &Subject,
        plan: &FunctionPlan,
        is_kept: impl Fn(Fact) -> bool,
    ) {
        let needs_trap = |rva: Rva| {
            let watched = plan.jump_at(rva).filter(|jump| self.installed(jump).is_none());
            plan.probe_at(rva).is_some_and(&is_kept)
                || watched.is_some_and(|it| it.edges.iter().any(|edge| is_kept(edge.1)))
        };
        for jump in &plan.jumps {
            let Some((patch, stub)) = self.installed(jump).and_then(|it| Some((it, self.stub_of(it)?))) else {
                continue;
            };
            // A thread may be in the stub, or return to it from a signal handler.
            for &(offset, _) in patch.stub.pads.iter().filter(|pad| !is_kept(pad.1)) {
                draft.set(stub + u64::from(offset), &[NOP]);
            }
            if !jump.edges.iter().any(|edge| is_kept(edge.1)) {
                for (rva, bytes) in self.unpatched(&*subject.code, plan, patch, &is_kept) {
                    draft.set(self.address(rva), &bytes);
                }
            }
        }
        let sites = plan.probes.iter().map(|probe| probe.0).chain(plan.jumps.iter().map(|jump| jump.rva));
        for rva in sites.filter(|&rva| !needs_trap(rva)) {
            let address = self.address(rva);
            let patch = plan.patched_at(rva).filter(|jump| self.installed(jump).is_some());
            // Under a patch that stays, this byte may be part of a displacement.
            let is_covered = patch.is_some_and(|jump| jump.edges.iter().any(|edge| is_kept(edge.1)));
            if let Some(probe) = self.hooked.iter().find(|probe| probe.rva == rva) {
                draft.set(probe.copy, &[probe.first_byte]);
            } else if draft.get(address, 1) == Some(&[INT3]) && !self.is_displaced(address) && !is_covered {
                draft.set(address, subject.code.bytes(&(rva..rva + 1)));
            }
        }
    }

    /// The bytes that take a patch out, with a breakpoint for each of the probes under it that `is_kept`.
    pub(super) fn unpatched(
        &self,
        code: &dyn Code,
        function: &FunctionPlan,
        patch: &Patch,
        is_kept: impl Fn(Fact) -> bool,
    ) -> Vec<(Rva, Vec<u8>)> {
        let mut originals = patch.originals(code, self.range.start);
        for (start, bytes) in &mut originals {
            let probed =
                (0..).zip(bytes).filter(|(offset, _)| function.probe_at(*start + *offset).is_some_and(&is_kept));
            probed.for_each(|(_, byte)| *byte = INT3);
        }
        originals
    }
}
