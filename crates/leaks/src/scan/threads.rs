//! What of a process's threads can keep a block alive.

use std::ops::Range;

use tapline_agent::layout::{ExitNote, call};
use tapline_core::Address;
use tapline_process::{Process, Result, ThreadState};

use crate::allocators::Role;
use crate::calls::{OpenCall, open_calls};
use crate::target::Tracking;

/// An allocator may know a block by a header this far before it.
const HEADER: u64 = 64;

#[derive(Default)]
pub struct ThreadRoots {
    pub registers: Vec<Address>,
    pub stack_pointers: Vec<Address>,
    pub stacks: Vec<Range<Address>>,
    /// Stack that is not in use, and so holds only stale pointers.
    pub dead: Vec<Range<Address>>,
    /// Where the contents of a block may be while it is being moved, and is in no table.
    pub in_transit: Vec<Range<Address>>,
}

impl ThreadRoots {
    pub fn of(process: &mut dyn Process, tracking: &Tracking) -> Result<ThreadRoots> {
        let threads = process.threads()?;
        let notes = tracking.agent.exit_notes(process)?;
        let mut roots = ThreadRoots { dead: process.dead_stacks()?, ..ThreadRoots::default() };
        for thread in &threads {
            let live_from = if thread.is_exiting {
                roots.add_exiting(process, tracking, thread, &notes)
            } else {
                let words = thread.registers.general.iter().chain(&thread.other_words);
                roots.registers.extend(words.map(|word| Address(*word)));
                thread.registers.sp() - tracking.abi.red_zone()
            };
            roots.stack_pointers.push(thread.registers.sp());
            roots.stacks.extend(thread.stack.clone());
            let own_stack = thread.stack.iter().filter(|stack| stack.contains(&thread.registers.sp()));
            roots.dead.extend(own_stack.map(|stack| stack.start..live_from));
            for call in open_calls(process, thread, &tracking.hooks) {
                roots.add_reallocation(process, thread, &call);
            }
        }
        Ok(roots)
    }

    /// Only what the caller of `exit` could still have used counts. Returns where its stack starts.
    fn add_exiting(
        &mut self,
        process: &dyn Process,
        tracking: &Tracking,
        thread: &ThreadState,
        notes: &[ExitNote],
    ) -> Address {
        let above = thread.registers.sp()..thread.stack.as_ref().map_or(Address(0), |stack| stack.end);
        let is_current = |note: &&ExitNote| {
            let sp = Address(note.sp);
            above.contains(&sp) && process.read_pointer(sp).is_ok_and(|word| word.0 == note.return_address)
        };
        let (sp, registers) = match notes.iter().filter(is_current).max_by_key(|note| note.sp) {
            Some(note) => (Address(note.sp), &note.registers),
            None => (thread.registers.sp(), &thread.registers.general),
        };
        self.registers
            .extend(tracking.abi.preserved_registers().iter().map(|index| Address(registers[usize::from(*index)])));
        sp
    }

    /// The new block's address is known only to the allocator's frames, so any word of theirs may be it.
    fn add_reallocation(&mut self, process: &dyn Process, thread: &ThreadState, open: &OpenCall) {
        if !matches!(open.signature.role, Role::Reallocate | Role::ReallocateOrFree) {
            return;
        }
        let behaviour = open.hook.behaviour;
        let count = if behaviour.count == call::NONE { 1 } else { open.word(process, behaviour.count) };
        let (old, size) =
            (open.word(process, behaviour.pointer), open.word(process, behaviour.size).saturating_mul(count));
        if old != 0 {
            let words = open.inner_words.iter().chain(&thread.registers.general).copied();
            let starts = words.chain([old, open.word(process, call::RESULT)]);
            self.in_transit
                .extend(starts.map(|start| Address(start)..Address(start.saturating_add(size).saturating_add(HEADER))));
        }
    }
}
