//! Answers traps: notes what one proves, and takes away what is no longer needed.

use std::time::{Duration, Instant};

use tapline_core::x86::{INT3, NOP};
use tapline_core::{Address, Rva};
use tapline_process::{Process, Result, Trap};

use super::{Draft, Image, jump};
use crate::flow::Code;
use crate::plan::{Fact, FunctionPlan, Plan, Redirect};
use crate::record::Subject;

/// Far longer than a processor takes to stop using code bytes that another has overwritten.
const SETTLING_TIME: Duration = Duration::from_micros(5);

/// A place at which tapline may have put an `int3`, in the function with this index.
enum Site {
    Pad { function: usize, jump: Rva, fact: Fact },
    Niche { function: usize, jump: Rva, fact: Fact, target: Rva },
    Instruction { function: usize, rva: Rva, first_byte: u8 },
}

/// What was put back when a patch was to be taken out.
#[derive(PartialEq, Eq)]
enum Retired {
    No,
    Code,
    /// The program may have loaded one of the old entries, and go on using it.
    Table,
}

impl Image {
    fn site(&self, plan: &Plan, code: &dyn Code, address: Address) -> Option<Site> {
        if let Some(Rva(offset)) = self.stubs.and_then(|stubs| address.relative_to(stubs))
            && let Some((function, jump)) = plan.stub_at(offset)
        {
            let patch = jump.patch.as_ref()?;
            let &(_, fact) = patch.stub.pads.iter().find(|pad| patch.offset + pad.0 == offset)?;
            return Some(Site::Pad { function, jump: jump.rva, fact });
        }
        let (rva, first_byte) = match self.hooked.iter().find(|probe| probe.copy == address) {
            Some(probe) => (probe.rva, probe.first_byte),
            None => {
                let rva = self.rva(address).filter(|_| !self.is_displaced(address))?;
                (rva, *code.bytes_at(rva).first()?)
            }
        };
        let function = plan.function_at(rva).filter(|&function| self.armed[function])?;
        let plan = &plan.functions[function];
        if let Some(jump) = plan.leading_to_niche(rva) {
            let (niche, fact) = self.installed(jump)?.niche()?;
            return Some(Site::Niche { function, jump: jump.rva, fact, target: niche.target });
        }
        (plan.probe_at(rva).is_some() || plan.jump_at(rva).is_some() || self.patch_from(plan, rva).is_some())
            .then_some(Site::Instruction { function, rva, first_byte })
    }

    /// The jump whose installed patch starts at `rva`.
    fn patch_from(&self, function: &FunctionPlan, rva: Rva) -> Option<Rva> {
        let jump = function.patched_at(rva)?;
        (self.installed(jump)?.code.start == rva).then_some(jump.rva)
    }

    /// After `restore`: where a thread goes on that had trapped at `address`, unless the `int3` was the program's.
    pub fn resume_at(&self, subject: &Subject, address: Address) -> Option<Address> {
        match self.site(&subject.plan, &*subject.code, address)? {
            Site::Instruction { first_byte: INT3, .. } => None,
            Site::Niche { target, .. } => Some(self.address(target)),
            _ => Some(address),
        }
    }

    /// Where the thread goes on, if the trap was tapline's.
    pub fn trap(&self, process: &mut dyn Process, subject: &mut Subject, trap: Trap) -> Result<Option<Address>> {
        match self.site(&subject.plan, &*subject.code, trap.address) {
            None => Ok(None),
            Some(Site::Pad { function, jump, fact }) => {
                subject.record.note_process(function, trap.pid);
                subject.record.see(&subject.plan, function, fact);
                // Once the code no longer leads to this pad, only a thread that is in it can reach the pad again.
                if self.retire(process, subject, function, jump)? != Retired::Code {
                    process.write(trap.address, &[NOP])?;
                }
                Ok(Some(trap.address + 1))
            }
            Some(Site::Niche { function, jump, fact, target }) => {
                subject.record.note_process(function, trap.pid);
                subject.record.see(&subject.plan, function, fact);
                self.retire(process, subject, function, jump)?;
                Ok(Some(self.address(target)))
            }
            Some(Site::Instruction { function, rva, first_byte }) => {
                subject.record.note_process(function, trap.pid);
                if let Some(fact) = subject.plan.functions[function].probe_at(rva) {
                    subject.record.see(&subject.plan, function, fact);
                }
                if first_byte == INT3 {
                    return Ok(None);
                }
                if let Some(destination) = self.watch(process, subject, function, rva, trap)? {
                    return Ok(Some(destination));
                }
                // A child may have been forked while a patch was half retired.
                let retired = match self.patch_from(&subject.plan.functions[function], rva) {
                    Some(jump) => self.retire(process, subject, function, jump)?,
                    None => Retired::No,
                };
                if retired != Retired::Code {
                    process.write(trap.address, &[first_byte])?;
                }
                Ok(Some(trap.address))
            }
        }
    }

    /// At a jump that has no patch, notes which way it goes. Returns that place if the jump is to stay trapped.
    fn watch(
        &self,
        process: &dyn Process,
        subject: &mut Subject,
        index: usize,
        rva: Rva,
        trap: Trap,
    ) -> Result<Option<Address>> {
        let shift = self.shift(subject);
        let Subject { code, plan, record } = subject;
        let Some(jump) = plan.functions[index].jump_at(rva).filter(|jump| self.installed(jump).is_none()) else {
            return Ok(None);
        };
        let to = jump::destination(process, &code.instruction_at(rva), &process.registers(trap.thread)?, shift);
        let edge = jump.edges.iter().find(|edge| Some(self.address(edge.0)) == to);
        record.see(plan, index, edge.map_or(jump.span, |edge| edge.1));
        record.count_watch(index, jump);
        // If the destination is no place that the plan knows, the processor is left to find it.
        let starts_span = |rva: Rva| plan.functions[index].spans.binary_search_by_key(&rva, |span| span.start).is_ok();
        let to = to.filter(|&to| edge.is_some() || self.rva(to).is_some_and(starts_span));
        let to = to.and_then(|to| self.running_at(to)).filter(|_| record.is_watched(index, jump));
        if to.is_none() {
            record.give_up(index, jump);
        }
        Ok(to)
    }

    /// Takes out what a patch no longer needs, so that the ways that have been seen run at full speed.
    fn retire(&self, process: &mut dyn Process, subject: &Subject, index: usize, jump: Rva) -> Result<Retired> {
        let function = &subject.plan.functions[index];
        let is_unseen = |fact| !subject.record.is_seen(index, fact);
        let patch = function.jump_at(jump).and_then(|jump| self.installed(jump));
        let Some((patch, edits)) =
            patch.and_then(|it| Some((it, self.shrunk(&*subject.code, function, it, is_unseen)?)))
        else {
            return Ok(Retired::No);
        };
        if !matches!(patch.redirect, Redirect::Entries { .. }) {
            edits.iter().try_for_each(|(start, bytes)| replace(process, self.address(*start), bytes))?;
            return Ok(Retired::Code);
        }
        // Nothing can keep running threads from reading an entry that is half written.
        if !process.is_paused() {
            return Ok(Retired::No);
        }
        let mut draft = Draft::read(process, patch.table_entries().map(|entry| self.addresses(&entry)).collect())?;
        edits.iter().for_each(|(start, bytes)| draft.set(self.address(*start), bytes));
        draft.write(process).map(|()| Retired::Table)
    }
}

/// Overwrites a patch without pausing the process, which would interrupt its system calls. An `int3` keeps other
/// threads off the first instruction while the rest changes.
fn replace(process: &mut dyn Process, address: Address, bytes: &[u8]) -> Result<()> {
    if process.is_paused() {
        return process.write(address, bytes);
    }
    // Threads that met the guard come here too, and must not raise it for each other without end.
    let mut now = vec![0; bytes.len()];
    process.read(address, &mut now)?;
    if now[1..] != bytes[1..] {
        for (address, bytes) in [(address, &[INT3][..]), (address + 1, &bytes[1..])] {
            process.write(address, bytes)?;
            let written = Instant::now();
            while written.elapsed() < SETTLING_TIME {
                std::hint::spin_loop();
            }
        }
    }
    process.write(address, &bytes[..1])
}
