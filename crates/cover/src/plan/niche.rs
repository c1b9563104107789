//! Finds room for a probe within reach of a short jump: in the operand of a long `nop`, which nothing reads.

use std::ops::Range;

use iced_x86::Mnemonic;
use tapline_core::Rva;

use crate::flow::{Code, Graph, Op};

/// No niche is further from the start of its jump: a short displacement, and the longest instruction.
pub const REACH: u32 = 128 + 15;
const JMP_SHORT: u8 = 0xeb;
/// Compilers align a jump's target to this at least. Other `nop`s may be a tracer's, and be rewritten.
const ALIGNMENT: u32 = 8;

/// An `int3` that only one jump leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Niche {
    pub rva: Rva,
    /// Where the jump was meant to lead.
    pub target: Rva,
}

impl Niche {
    pub fn range(&self) -> Range<Rva> {
        self.rva..self.rva + 2
    }

    /// What takes the probe's place if a thread is about to run it when tapline leaves.
    pub fn passage(&self) -> Option<[u8; 2]> {
        Some([JMP_SHORT, short_displacement(self.range().end, self.target)?])
    }
}

pub fn short_displacement(from: Rva, to: Rva) -> Option<u8> {
    i8::try_from(i64::from(to.0) - i64::from(from.0)).ok().map(i8::cast_unsigned)
}

/// The places that are still free, in address order.
pub struct Niches(Vec<Rva>);

impl Niches {
    pub fn new(code: &dyn Code, graph: &Graph, ranges: &[Range<Rva>]) -> Niches {
        let ops = &graph.listing.ops;
        if graph.listing.is_open || ops.iter().any(|op| op.is_overlapped) {
            return Niches(Vec::new());
        }
        let padding = |first: usize| {
            let end = Some(ops[first].rva).filter(|end| end.0.is_multiple_of(ALIGNMENT))?;
            let before = ops[..first].iter().rfind(|op| !is_nop(op))?.end();
            let is_own = ranges.iter().any(|range| range.start <= before && end < range.end);
            Some(before..end).filter(|_| is_own && !is_nop(&ops[first]))
        };
        let paddings = graph.blocks.iter().filter_map(|block| padding(block.ops.start));
        Niches(paddings.flat_map(|padding| places_in(code, padding)).collect())
    }

    /// For the short jump that ends at `from`.
    pub fn take(&mut self, from: Rva, target: Rva) -> Option<Niche> {
        let first = self.0.partition_point(|&rva| rva < from && short_displacement(from, rva).is_none());
        let in_reach = self.0[first..].iter().take_while(|&&rva| short_displacement(from, rva).is_some());
        let index = in_reach.map(|&rva| Niche { rva, target }).position(|niche| niche.passage().is_some())?;
        Some(Niche { rva: self.0.remove(first + index), target })
    }
}

fn is_nop(op: &Op) -> bool {
    op.instruction.mnemonic() == Mnemonic::Nop
}

/// None unless all of `padding` is `nop`s.
fn places_in(code: &dyn Code, padding: Range<Rva>) -> Vec<Rva> {
    let (mut places, mut start) = (Vec::new(), padding.start);
    while start < padding.end {
        let instruction = code.instruction_at(start);
        let end = start + instruction.len() as u32;
        if instruction.mnemonic() != Mnemonic::Nop || end > padding.end {
            return Vec::new();
        }
        // After these bytes, no value of the others changes the length. A patch never moves these forms.
        let room = match code.bytes(&(start..end)) {
            [0x0f, 0x1f, 0x44, 0, 0] | [0x66, 0x0f, 0x1f, 0x44, 0, 0] => 1,
            [.., 0x0f, 0x1f, 0x80, 0, 0, 0, 0] | [.., 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0] => 2,
            _ => 0,
        };
        places.extend((1..=room).rev().map(|count| end - 2 * count));
        start = end;
    }
    places
}
