//! Where the stubs enter the agent: see [`Entries`](crate::layout::Entries) and the assembly beside this file.

use core::arch::naked_asm;
use core::mem::offset_of;

use super::{WORD, events};
use crate::layout::{Behaviour, call};

/// How far below the frame pointer a word of the call lies.
const fn below_fp(word: u8) -> usize {
    (call::FP - word) as usize * WORD
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn tapline_entries() {
    naked_asm!(
        include_str!("x86_64.s"),
        windows = const cfg!(windows) as u8,
        call = const below_fp(call::RESULT),
        registers = const below_fp(call::REGISTERS),
        resume = const below_fp(call::RESUME),
        hook = const below_fp(call::HOOK),
        operation = const offset_of!(Behaviour, operation),
        allocate = const crate::layout::operation::ALLOCATE,
        acts_before = const offset_of!(Behaviour, acts_before),
        stack_words = const offset_of!(Behaviour, stack_words),
        before = sym events::before,
        after = sym events::after,
    )
}

#[cfg(target_arch = "x86")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn tapline_entries() {
    naked_asm!(
        include_str!("x86.s"),
        call = const below_fp(call::RESULT),
        registers = const below_fp(call::REGISTERS),
        resume = const below_fp(call::RESUME),
        hook = const below_fp(call::HOOK),
        acts_before = const offset_of!(Behaviour, acts_before),
        stack_words = const offset_of!(Behaviour, stack_words),
        before = sym events::before,
        after = sym events::after,
    )
}
