//! A function's instructions.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;
use tapline_binary::Callee;
use tapline_core::Rva;

use super::{Code, Table};

#[derive(Default)]
pub struct Listing {
    /// In address order.
    pub ops: Vec<Op>,
    /// The tables of the indirect jumps, by the jump's address.
    pub tables: FxHashMap<Rva, Table>,
    /// Where the `goto *p` jumps of the function may lead.
    pub labels: Vec<Rva>,
    pub entries: Vec<(Rva, Entry)>,
    /// Control may arrive at places that are not known. Then no instruction proves that another ran, and none may
    /// be moved.
    pub is_open: bool,
}

/// How control arrives other than by the function's own jumps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// The function's start, a label whose address is taken, or the target of another function's jump.
    Ordinary,
    LandingPad,
    /// Code that nothing is known to lead to.
    Orphan,
}

#[derive(Clone, Copy)]
pub struct Op {
    pub rva: Rva,
    pub instruction: Instruction,
    pub flow: Flow,
    /// Where a call or a jump out of the function leads, or the slot that it goes through.
    pub callee: Option<Rva>,
    /// Its first byte is also the inside of another instruction, so that it must not be changed.
    pub is_overlapped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// A call, system call or interrupt, after which the thread may never come back.
    Call(Callee),
    Jump(Rva),
    Conditional(Rva),
    Indirect,
    Return,
    /// `ud2` and its kin.
    Fault,
}

impl Op {
    /// `earlier` are the instructions that were decoded just before.
    pub fn new(code: &dyn Code, instruction: Instruction, earlier: &[Op]) -> Op {
        let near = (instruction.near_branch_target() != 0).then(|| code.rva_of(instruction.near_branch_target()));
        let mut callee = near;
        let flow = match (instruction.flow_control(), near) {
            (FlowControl::UnconditionalBranch, Some(target)) => Flow::Jump(target),
            (FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend, Some(target)) => Flow::Conditional(target),
            (FlowControl::UnconditionalBranch | FlowControl::IndirectBranch, _) => {
                callee = slot(code, &instruction);
                Flow::Indirect
            }
            (FlowControl::Call | FlowControl::IndirectCall | FlowControl::Interrupt, _) => {
                callee = near.or_else(|| slot(code, &instruction)).or_else(|| loaded(code, &instruction, earlier));
                Flow::Call(callee.and_then(|rva| code.callee_name(rva)).map_or(Callee::Ordinary, Callee::named))
            }
            (FlowControl::Return, _) => Flow::Return,
            (FlowControl::Exception, _) => Flow::Fault,
            _ => Flow::Next,
        };
        Op { rva: code.rva_of(instruction.ip()), instruction, flow, callee, is_overlapped: false }
    }

    pub fn end(&self) -> Rva {
        self.rva + self.instruction.len() as u32
    }

    pub fn falls_through(&self) -> bool {
        match self.flow {
            Flow::Next | Flow::Conditional(_) => true,
            Flow::Call(callee) => callee.may_return(),
            _ => false,
        }
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call(_))
    }
}

pub fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// The fixed place that a memory operand names.
fn slot(code: &dyn Code, instruction: &Instruction) -> Option<Rva> {
    let is_fixed = matches!(instruction.memory_base(), Register::None | Register::RIP)
        && instruction.memory_index() == Register::None
        && has_memory_operand(instruction);
    is_fixed.then(|| code.rva_of(instruction.memory_displacement64()))
}

/// Unoptimized code often loads a function's address into a register, and calls that.
fn loaded(code: &dyn Code, call: &Instruction, earlier: &[Op]) -> Option<Rva> {
    let register = Some(call.op0_register()).filter(|register| register.is_gpr())?.full_register();
    let mut run = earlier.iter().rev().take(8).take_while(|op| op.flow == Flow::Next).map(|op| &op.instruction);
    let load = run.find(|instruction| instruction.op0_register().full_register() == register)?;
    slot(code, load).filter(|_| matches!(load.mnemonic(), Mnemonic::Mov | Mnemonic::Lea))
}
