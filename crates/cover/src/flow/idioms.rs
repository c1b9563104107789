//! Jumps that a compiler adds of its own accord, known by the code around them. The programmer could write the same,
//! so these are only the first suspects where a statement has more jumps than conditions.

use iced_x86::{Mnemonic, Register};
use tapline_binary::Callee;

use super::{Flow, Graph, Op};

/// What `va_arg` compares its offsets with, to see whether an argument came in a register.
const VA_ARG_LIMITS: [u64; 4] = [0x28, 0x2f, 0xa0, 0xaf];

/// `block` ends in the jump. With `deletes`, its statement has a `delete`, which may call through a vtable.
pub fn is_compilers_idiom(graph: &Graph, block: usize, deletes: bool) -> bool {
    let ops = graph.ops(block);
    let tests_result =
        ops.iter().rev().take(6).find(|op| op.is_call()).is_some_and(|op| op.flow == Flow::Call(Callee::Tested));
    let arms = || graph.successors(block).map(|next| past_jump(graph, next)).filter(|&arm| is_short_arm(graph, arm));
    let guards = |arm: usize| {
        let mut calls = graph.ops(arm).iter().filter(|op| op.is_call()).peekable();
        calls.peek().is_some()
            && calls.all(|op| op.flow == Flow::Call(Callee::Guarded) || deletes && op.callee.is_none())
    };
    let has = |arm: usize, mnemonics: &[Mnemonic]| {
        graph.ops(arm).iter().any(|op| mnemonics.contains(&op.instruction.mnemonic()))
    };
    // The processor converts only signed numbers, so a large unsigned one is halved or shifted first.
    let converts = |arm: usize| {
        has(arm, &[Mnemonic::Cvtsi2sd, Mnemonic::Cvtsi2ss]) && has(arm, &[Mnemonic::Shr]) && has(arm, &[Mnemonic::Or])
            || has(arm, &[Mnemonic::Cvttsd2si, Mnemonic::Cvttss2si])
                && has(arm, &[Mnemonic::Xor, Mnemonic::Btc])
                && has(arm, &[Mnemonic::Subsd, Mnemonic::Subss])
    };
    let saves_vectors = |arm: usize| {
        graph
            .ops(arm)
            .iter()
            .any(|op| op.instruction.op1_register() == Register::XMM7 && op.instruction.mnemonic() == Mnemonic::Movaps)
    };
    let takes_argument = |arm: usize| {
        compares_with_va_arg_limit(ops) && graph.ops(arm).iter().all(|op| !op.is_call()) && has(arm, &[Mnemonic::Add])
    };
    tests_result || arms().any(|arm| guards(arm) || converts(arm) || saves_vectors(arm) || takes_argument(arm))
}

/// clang jumps on a condition one way, and by a jump of its own the other.
fn past_jump(graph: &Graph, block: usize) -> usize {
    match graph.ops(block) {
        [Op { flow: Flow::Jump(_), .. }] => graph.successors(block).next().unwrap_or(block),
        _ => block,
    }
}

/// Whether only the one jump leads to the block, and the block decides nothing more.
fn is_short_arm(graph: &Graph, block: usize) -> bool {
    graph.blocks[block].ways_in == 1 && graph.blocks[block].edges.len() == 1
}

fn compares_with_va_arg_limit(ops: &[Op]) -> bool {
    let [.., compare, jump] = ops else { return false };
    compare.instruction.mnemonic() == Mnemonic::Cmp
        && compare.instruction.try_immediate(1).is_ok_and(|limit| VA_ARG_LIMITS.contains(&limit))
        && jump.instruction.mnemonic() == Mnemonic::Ja
}
