//! What to observe in a binary, and how. A plan is made once, and serves every process that loads the binary.
//!
//! All that coverage reports comes down to [`Fact`]s. A probe is an `int3` that proves one fact, and most facts imply
//! an earlier one, which then needs no probe of its own.

mod branches;
mod bypass;
mod entrances;
mod function;
mod lines;
mod niche;
mod patch;
mod probes;
mod spans;
mod stub;
#[cfg(test)]
mod tests;
mod window;

use std::ops::Range;

pub use branches::{Branch, Way};
pub use bypass::Bypass;
pub use function::{Fact, FunctionPlan, Jump, Test};
pub use niche::Niche;
pub use patch::{Edit, Patch, Redirect};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
pub use spans::{Line, Role};
use tapline_binary::Function;
use tapline_core::Rva;

use crate::Settings;
use crate::flow::Code;
use crate::written::Written;

pub struct Plan {
    pub functions: Vec<FunctionPlan>,
    /// The room that the stubs of all patches take.
    pub stubs_size: u32,
    /// Each piece of code and its function, in address order.
    extents: Vec<(Range<Rva>, usize)>,
    /// Each stub's offset, function and jump, in order.
    stubs: Vec<(u32, usize, usize)>,
}

impl Plan {
    pub fn new(code: &dyn Code, functions: Vec<Function>, written: &Written, settings: &Settings) -> Plan {
        let functions = without_overlaps(functions);
        let (plans, exits): (_, Vec<Vec<Rva>>) =
            functions.par_iter().map(|function| FunctionPlan::new(code, function, &[], written, settings)).unzip();
        let mut plan = Plan { functions: plans, stubs_size: 0, extents: extents(&functions), stubs: Vec::new() };

        let mut side_entries: FxHashMap<usize, Vec<Rva>> = FxHashMap::default();
        for exit in exits.into_iter().flatten() {
            if let Some(index) = plan.function_at(exit).filter(|&index| functions[index].entry != exit) {
                side_entries.entry(index).or_default().push(exit);
            }
        }
        for (index, entries) in side_entries {
            plan.functions[index] = FunctionPlan::new(code, &functions[index], &entries, written, settings).0;
        }
        plan.lay_out_stubs();
        plan
    }

    fn lay_out_stubs(&mut self) {
        for (function_index, function) in self.functions.iter_mut().enumerate() {
            for (jump_index, jump) in function.jumps.iter_mut().enumerate() {
                let Some(patch) = &mut jump.patch else { continue };
                patch.offset = self.stubs_size;
                self.stubs.push((patch.offset, function_index, jump_index));
                self.stubs_size += patch.stub.size();
            }
        }
    }

    pub fn function_at(&self, rva: Rva) -> Option<usize> {
        let (range, function) = self.extents[..self.extents.partition_point(|it| it.0.start <= rva)].last()?;
        range.contains(&rva).then_some(*function)
    }

    /// The function and the jump whose stub holds `offset`.
    pub fn stub_at(&self, offset: u32) -> Option<(usize, &Jump)> {
        let &(_, function, jump) = self.stubs[..self.stubs.partition_point(|stub| stub.0 <= offset)].last()?;
        (offset < self.stubs_size).then(|| (function, &self.functions[function].jumps[jump]))
    }
}

fn extents(functions: &[Function]) -> Vec<(Range<Rva>, usize)> {
    let pieces = functions.iter().enumerate().flat_map(|(index, it)| it.ranges.iter().map(move |r| (r.clone(), index)));
    let mut extents: Vec<_> = pieces.filter(|piece| !piece.0.is_empty()).collect();
    extents.sort_by_key(|(range, function)| (range.start, *function));
    extents
}

/// Two plans for the same bytes would undo each other's patches, so the first function to claim them keeps them.
fn without_overlaps(functions: Vec<Function>) -> Vec<Function> {
    let mut is_kept = vec![true; functions.len()];
    let mut end = Rva(0);
    for (range, function) in extents(&functions) {
        is_kept[function] &= range.start >= end;
        if is_kept[function] {
            end = range.end;
        }
    }
    functions.into_iter().zip(is_kept).filter_map(|(function, is_kept)| is_kept.then_some(function)).collect()
}
