//! Runs the small programs ("binary annotations") that give the lines of inlined calls.

use std::ops::Range;

use object::Bytes;
use tapline_core::Rva;

use super::lines::Sources;
use super::object::{InlineSite, Procedure};
use crate::Place;

/// Code from one line of an inlined function.
pub struct Run<'a> {
    pub site: &'a InlineSite,
    pub range: Range<Rva>,
    pub place: Option<Place>,
}

/// Those of outer calls come before those inside them.
pub fn runs<'a>(procedure: &'a Procedure, sources: &Sources) -> Vec<Run<'a>> {
    let mut runs = Vec::new();
    for site in &procedure.inlined {
        add_runs(procedure, site, sources, &mut runs);
    }
    let is_inside =
        |run: &Run| procedure.ranges.iter().any(|part| part.start <= run.range.start && run.range.end <= part.end);
    runs.retain(|run| !run.range.is_empty() && is_inside(run));
    runs
}

fn add_runs<'a>(procedure: &Procedure, site: &'a InlineSite, sources: &Sources, runs: &mut Vec<Run<'a>>) -> Option<()> {
    let (mut file, mut line) = sources.inlinees.get(&site.inlinee).copied().unwrap_or((u32::MAX, 0));
    let (mut base, mut offset) = (procedure.entry(), 0_u32);
    // Whether the last run reaches up to the next.
    let mut is_open = false;
    let mut program = site.annotations;
    loop {
        let (operation, operand) = (number(&mut program).filter(|&operation| operation != 0)?, number(&mut program)?);
        // How far on a new run starts, and its length if that is given.
        let mut start = None;
        match operation {
            1 => offset = operand,
            2 => (base, offset, is_open) = (procedure.ranges.get(operand as usize)?.start, 0, false),
            3 => start = Some((operand, None)),
            4 => {
                offset = offset.wrapping_add(operand);
                if std::mem::take(&mut is_open) {
                    runs.last_mut()?.range.end = base + offset;
                }
            }
            5 => file = operand,
            6 => line = line.wrapping_add_signed(signed(operand)),
            11 => (line, start) = (line.wrapping_add_signed(signed(operand >> 4)), Some((operand & 15, None))),
            12 => start = Some((number(&mut program)?, Some(operand))),
            // Columns and the like.
            _ => {}
        }
        if let Some((distance, length)) = start {
            offset = offset.wrapping_add(distance);
            let start = base + offset;
            if is_open {
                runs.last_mut()?.range.end = start;
            }
            runs.push(Run { site, range: start..start + length.unwrap_or(0), place: sources.place(file, line) });
            is_open = length.is_none();
        }
    }
}

/// One, two or four bytes, as the top bits of the first say.
fn number(program: &mut Bytes) -> Option<u32> {
    let first = *program.read::<u8>().ok()?;
    let (top, more) = match first.leading_ones() {
        0 => (first, 0),
        1 => (first & 0x3F, 1),
        2 => (first & 0x1F, 3),
        _ => return None,
    };
    Some(program.read_bytes(more).ok()?.0.iter().fold(top.into(), |value, &byte| value << 8 | u32::from(byte)))
}

fn signed(number: u32) -> i32 {
    let size = (number >> 1).cast_signed();
    if number & 1 == 1 { -size } else { size }
}
