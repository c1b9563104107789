//! Conditions that unoptimized code works out without a jump. clang and rustc store the last operand of `a && b` as
//! the result, and all compilers may turn `c ? 1 : 0` into a `cmov` or a `setcc`:
//!
//! ```text
//!         mov  [result], al    ; false
//!         jge  join            ; `a` has a jump
//!         setl al
//!         mov  [result], al    ; `b` has none: its value is in `al`
//! join:   mov  al, [result]
//!         test al, 1
//!         jne  body            ; only repeats what `a` and `b` decided
//! ```

use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register, RflagsBits};
use rustc_hash::FxHashMap;
use tapline_core::Rva;

use super::{Class, Flow, Graph, Op};

/// Where a condition's value is, just before an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    Flags(ConditionCode),
    /// As `Flags`, but equal operands prove nothing: in a minimum or an absolute value either would do.
    UnlessEqual(ConditionCode),
    LowBit(Register),
}

pub struct Value {
    pub rva: Rva,
    pub truth: Truth,
    pub origin: Origin,
}

/// The surest come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// It shares its result with the operand that jumps at `earlier`. The jump at `repeat` tests that result.
    LastOperand {
        earlier: Rva,
        repeat: Option<Rva>,
    },
    Select,
    /// A byte that is stored just before ways join.
    Stored,
    Set,
}

/// A place on the stack.
type Slot = (Register, u64);

pub fn values(graph: &Graph, classes: &[Class]) -> Vec<Value> {
    let live = || (0..graph.blocks.len()).filter(|&block| classes[block] == Class::Live);
    let mut before_jumps = FxHashMap::<Slot, Rva>::default();
    for block in live().filter(|&block| matches!(graph.last_op(block).flow, Flow::Conditional(_))) {
        let stores = graph.ops(block).iter().rev().take(4).filter_map(|op| stored_byte(&op.instruction));
        before_jumps.extend(stores.map(|(slot, _)| (slot, graph.last_op(block).rva)));
    }
    // A block that reads one such result, and only passes it on or jumps on it.
    let passes_on = |block: usize| {
        let ops = graph.ops(block);
        let is_plain = |op: &Op| !op.is_call() && !matches!(op.instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Movzx);
        let loads = |op: &Op| loaded_byte(&op.instruction).is_some_and(|slot| before_jumps.contains_key(&slot));
        graph.blocks[block].ways_in > 1 && ops.iter().take(3).any(loads) && ops.iter().all(is_plain)
    };

    let mut found = Vec::new();
    for block in live() {
        let ops = graph.ops(block);
        let stored = last_store(graph, block).filter(|_| !passes_on(block));
        for (index, op) in ops.iter().enumerate().filter(|(_, op)| op.flow == Flow::Next && !op.is_overlapped) {
            let condition = op.instruction.condition_code();
            if condition == ConditionCode::None {
                continue;
            } else if op.instruction.op_count() == 2 {
                let is_exact = matches!(condition, ConditionCode::e | ConditionCode::ne) || picks_constant(ops, index);
                let truth = if is_exact { Truth::Flags(condition) } else { Truth::UnlessEqual(condition) };
                found.push(Value { rva: op.rva, truth, origin: Origin::Select });
            } else if index + 3 < ops.len()
                || stored.is_none() && !matches!(ops[ops.len() - 1].flow, Flow::Conditional(_))
            {
                found.push(Value { rva: op.rva, truth: Truth::Flags(condition), origin: Origin::Set });
            }
        }
        if let Some((rva, slot, register, join)) = stored {
            let jump =
                Some(graph.last_op(join)).filter(|op| matches!(op.flow, Flow::Conditional(_)) && passes_on(join));
            let repeat = jump.map(|op| op.rva);
            let is_result = graph.ops(join).iter().take(3).any(|op| loaded_byte(&op.instruction) == Some(slot));
            let origin = before_jumps
                .get(&slot)
                .filter(|_| is_result)
                .map_or(Origin::Stored, |&earlier| Origin::LastOperand { earlier, repeat });
            found.push(Value { rva, truth: Truth::LowBit(register), origin });
        }
    }
    found
}

/// The store of a byte with which the block ends, before it joins others in the block that is returned.
fn last_store(graph: &Graph, block: usize) -> Option<(Rva, Slot, Register, usize)> {
    let [edge] = graph.blocks[block].edges[..] else { return None };
    let join = edge.block.filter(|&join| graph.blocks[join].ways_in > 1)?;
    let op = graph.ops(block).iter().rfind(|op| !matches!(op.flow, Flow::Jump(_))).filter(|op| !op.is_overlapped)?;
    let (slot, register) = stored_byte(&op.instruction)?;
    are_flags_dead(graph.ops(join)).then_some((op.rva, slot, register, join))
}

fn stored_byte(instruction: &Instruction) -> Option<(Slot, Register)> {
    let register = instruction.op1_register();
    let is_low = !matches!(register, Register::AH | Register::BH | Register::CH | Register::DH);
    (instruction.code() == iced_x86::Code::Mov_rm8_r8 && instruction.op0_kind() == OpKind::Memory && is_low)
        .then(|| slot(instruction).zip(Some(register)))?
}

fn loaded_byte(instruction: &Instruction) -> Option<Slot> {
    (instruction.code() == iced_x86::Code::Mov_r8_rm8 && instruction.op1_kind() == OpKind::Memory)
        .then(|| slot(instruction))?
}

fn slot(instruction: &Instruction) -> Option<Slot> {
    let base = instruction.memory_base();
    (matches!(base.full_register(), Register::RSP | Register::RBP) && instruction.memory_index() == Register::None)
        .then(|| (base, instruction.memory_displacement64()))
}

/// Testing a bit changes the flags, so the code that follows must not need them.
fn are_flags_dead(ops: &[Op]) -> bool {
    const ALL: u32 = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::CF | RflagsBits::PF;
    let ends = |op: &Op| op.is_call() || op.flow == Flow::Return || op.instruction.rflags_modified() & ALL == ALL;
    let mut unread = ops.iter().take_while(|op| op.instruction.rflags_read() & ALL == 0);
    unread.any(ends)
}

/// Whether the register that the `cmov` at `index` may overwrite was given a constant.
fn picks_constant(ops: &[Op], index: usize) -> bool {
    let register = ops[index].instruction.op0_register().full_register();
    let mut earlier = ops[..index].iter().rev().map(|op| &op.instruction);
    earlier.find(|it| it.op0_register().full_register() == register).is_some_and(|it| match it.mnemonic() {
        Mnemonic::Mov => it.try_immediate(1).is_ok(),
        Mnemonic::Xor => it.op0_register() == it.op1_register(),
        mnemonic => mnemonic == Mnemonic::Lea && it.is_ip_rel_memory_operand(),
    })
}
