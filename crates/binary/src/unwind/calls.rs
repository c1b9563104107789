//! How much a call takes off the stack. On 32-bit Windows many functions pop their own arguments.

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};
use rustc_hash::{FxHashMap, FxHashSet};
use tapline_core::Rva;

use crate::image::Image;

/// How many instructions to search for a callee's `ret`.
const LONGEST_SEARCH: usize = 2000;
/// How long compilers put off cleaning up after a call, in instructions.
const LONGEST_DELAY: usize = 12;

#[derive(Default)]
pub struct Calls {
    popped_by: FxHashMap<Rva, Option<i32>>,
}

pub fn branch_target(instruction: &Instruction) -> Option<Rva> {
    u32::try_from(instruction.near_branch_target()).ok().filter(|&target| target != 0).map(Rva)
}

impl Calls {
    /// `pushed` is how many bytes look like the call's arguments. The flag tells whether the answer is only a guess.
    pub fn popped(&mut self, image: &Image, call: &Instruction, pushed: i32) -> (i32, bool) {
        let known = branch_target(call)
            .and_then(|callee| *self.popped_by.entry(callee).or_insert_with(|| popped_by_return(image, callee)));
        known.map_or_else(|| (guess(image, call, pushed), true), |bytes| (bytes, false))
    }
}

fn popped_by_return(image: &Image, callee: Rva) -> Option<i32> {
    let mut pending = vec![callee];
    let mut seen = FxHashSet::default();
    while let Some(start) = pending.pop() {
        for instruction in image.decoder(start) {
            if !seen.insert(instruction.ip32()) || seen.len() > LONGEST_SEARCH {
                break;
            }
            match instruction.flow_control() {
                FlowControl::Return => return Some(instruction.immediate16().into()),
                FlowControl::Next => {}
                // What follows may be another function if the call never returns, so other paths come first.
                FlowControl::Call | FlowControl::IndirectCall => {
                    pending.insert(0, Rva(instruction.next_ip32()));
                    break;
                }
                FlowControl::ConditionalBranch => pending.extend(branch_target(&instruction)),
                _ => {
                    pending.extend(branch_target(&instruction));
                    break;
                }
            }
        }
    }
    None
}

/// The caller shows what it expects by what it next does to the stack.
fn guess(image: &Image, call: &Instruction, pushed: i32) -> i32 {
    for next in image.decoder(Rva(call.next_ip32())).into_iter().take(LONGEST_DELAY) {
        match (next.mnemonic(), next.op0_register()) {
            // GCC moves arguments into room that it keeps, and takes back what the callee popped.
            (Mnemonic::Sub, Register::ESP) if pushed == 0 => {
                return next.try_immediate(1).map_or(0, |bytes| bytes as i32);
            }
            (Mnemonic::Add, Register::ESP) if next.try_immediate(1).is_ok_and(|bytes| bytes as i32 == pushed) => {
                return 0;
            }
            (Mnemonic::Pop, Register::ECX) => return 0,
            _ if next.flow_control() != FlowControl::Next || next.is_stack_instruction() => break,
            _ => {}
        }
    }
    pushed
}
