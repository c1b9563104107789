//! Puts a module's probes and patches in place, in bulk. What has been seen already is left out.

use std::collections::BTreeSet;

use tapline_core::x86::{INT3, PAGE};
use tapline_core::{Address, Rva};
use tapline_process::{Error, Process, Result};

use super::verify::is_same_code;
use super::{Draft, HookedProbe, Image, stubs};
use crate::plan::{FunctionPlan, Jump, Patch, Redirect};
use crate::record::Subject;

/// How much of each stack is searched for the saved state of a thread that is in a signal handler.
const STACK_SEARCHED: u64 = 64 << 10;

/// The places in the module at which a thread may go on, and which a patch must therefore not cover.
type Resumptions = BTreeSet<Address>;

impl Image {
    /// `other_stubs` are those of the process's other modules.
    pub fn arm(&mut self, process: &mut dyn Process, subject: &mut Subject, other_stubs: &[Address]) -> Result<()> {
        let Subject { plan, record, .. } = &*subject;
        let open_jumps = |at: usize| plan.functions[at].jumps.iter().filter(move |jump| !record.has_seen_all(at, jump));
        let has_work = |at: usize| {
            plan.functions[at].probes.iter().any(|probe| !record.is_seen(at, probe.1))
                || open_jumps(at).next().is_some()
        };
        self.armed = (0..plan.functions.len()).map(has_work).collect();

        let mut resumptions = Resumptions::new();
        if (0..plan.functions.len()).flat_map(open_jumps).any(|jump| jump.patch.is_some()) {
            process.pause()?;
            match stubs::find_room(process, subject, &self.range, other_stubs) {
                Ok(at) => {
                    process.write(at, &stubs::assemble(subject, self.range.start, at, true))?;
                    self.stubs = Some(at);
                    resumptions = self.resumptions(process)?;
                }
                Err(gone @ Error::Gone(_)) => return Err(gone),
                // The jumps themselves are trapped instead.
                Err(_) => {}
            }
        }

        let mut draft = self.draft(process, subject, &Vec::from_iter(self.armed_functions()))?;
        for index in 0..self.armed.len() {
            let is_refused = self.armed[index] && !self.is_intact(&draft, subject, &subject.plan.functions[index]);
            subject.record.was_refused[index] |= is_refused;
            subject.record.was_armed[index] |= !is_refused;
            self.armed[index] &= !is_refused;
            if self.armed[index] {
                self.arm_function(&mut draft, subject, index, &resumptions);
            }
        }
        draft.write(process)
    }

    fn is_intact(&self, draft: &Draft, subject: &Subject, function: &FunctionPlan) -> bool {
        function.ranges.iter().all(|range| {
            let (start, file) = (self.address(range.start), subject.code.bytes(range));
            let is_hooked = |offset: usize| self.is_displaced(start + offset as u64);
            draft
                .get(start, file.len())
                .is_some_and(|memory| is_same_code(file, memory, self.shift(subject), is_hooked))
        })
    }

    fn arm_function(&mut self, draft: &mut Draft, subject: &mut Subject, index: usize, resumptions: &Resumptions) {
        let function = &subject.plan.functions[index];
        for jump in &function.jumps {
            if subject.record.has_seen_all(index, jump) {
                continue;
            }
            if self.install(draft, subject, jump, resumptions).is_some() {
                self.patched.insert(jump.rva);
            } else if subject.record.is_watched(index, jump) && !self.set_breakpoint(draft, jump.rva) {
                subject.record.give_up(index, jump);
            }
        }
        for &(rva, _) in function.probes.iter().filter(|probe| !subject.record.is_seen(index, probe.1)) {
            let patch = function.patched_at(rva).and_then(|jump| self.installed(jump));
            let is_in_stub = patch.is_some_and(|patch| matches!(patch.redirect, Redirect::Moved));
            if !is_in_stub {
                self.set_breakpoint(draft, rva);
            }
        }
    }

    fn install(&self, draft: &mut Draft, subject: &Subject, jump: &Jump, resumptions: &Resumptions) -> Option<()> {
        let (patch, base) = (jump.patch.as_ref()?, self.range.start);
        let edits = patch.edits(base, self.stub_of(patch)?)?;
        // A table that the loader has yet to relocate fails this test too.
        let holds = |(rva, bytes): &(Rva, Vec<u8>)| draft.get(self.address(*rva), bytes.len()) == Some(bytes);
        if !patch.originals(&*subject.code, base).iter().all(holds) || self.is_occupied(patch, resumptions) {
            return None;
        }
        edits.iter().for_each(|(rva, bytes)| draft.set(self.address(*rva), bytes));
        Some(())
    }

    fn is_occupied(&self, patch: &Patch, resumptions: &Resumptions) -> bool {
        let code = self.addresses(&patch.code);
        let is_hooked = self.detours.iter().any(|it| it.displaced.start < code.end && code.start < it.displaced.end);
        is_hooked || resumptions.range(code.start + 1..).next().is_some_and(|&address| address < code.end)
    }

    fn set_breakpoint(&mut self, draft: &mut Draft, rva: Rva) -> bool {
        let Some(address) = self.running_at(self.address(rva)) else { return false };
        let Some(&[first_byte]) = draft.get(address, 1) else { return false };
        if address != self.address(rva) && self.hooked.iter().all(|probe| probe.rva != rva) {
            self.hooked.push(HookedProbe { rva, copy: address, first_byte });
        }
        draft.set(address, &[INT3]);
        true
    }

    /// Where each thread stands, and where a signal may have interrupted it.
    fn resumptions(&self, process: &mut dyn Process) -> Result<Resumptions> {
        let size = process.bitness().pointer_size();
        let mut found = Resumptions::new();
        for thread in process.threads()? {
            found.insert(thread.registers.pc);
            let top = thread.registers.sp().align_down(size);
            let own_end = thread.stack.filter(|stack| stack.contains(&top)).map(|stack| stack.end);
            let mut stack = vec![0; own_end.map_or(STACK_SEARCHED, |end| STACK_SEARCHED.min(end - top)) as usize];
            // The end of a signal stack is not known.
            while !stack.is_empty() && process.read(top, &mut stack).is_err() {
                let last_page = (top + (stack.len() as u64 - 1)).align_down(PAGE);
                stack.truncate((last_page.max(top) - top) as usize);
            }
            let words = process.bitness().words(&stack).map(Address);
            found.extend(words.filter(|word| self.range.contains(word)));
        }
        Ok(found)
    }
}
