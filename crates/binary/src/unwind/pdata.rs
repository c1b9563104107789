//! The unwind data of 64-bit Windows: `RUNTIME_FUNCTION` and `UNWIND_INFO`.

use std::iter;
use std::ops::Range;

use object::Bytes;
use tapline_core::{Bitness, Rva};

use super::{Extent, Handler, Span};
use crate::UnwindRule;
use crate::fields::Fields;
use crate::image::Image;

const RBP: u8 = 5;
const HAS_HANDLER: u8 = 1 | 2;
const IS_CHAINED: u8 = 4;
/// How many chained unwind records are followed, since they could form a circle.
const LONGEST_CHAIN: usize = 32;

#[derive(Clone)]
struct RuntimeFunction {
    range: Range<Rva>,
    info: Rva,
}

struct UnwindInfo {
    /// The register that points into the frame, or 0, and how far above its base.
    frame_register: (u8, i32),
    /// The steps of the prologue, last first.
    codes: Bytes<'static>,
    /// The piece of the function whose prologue ran before.
    parent: Option<RuntimeFunction>,
    handler: Option<Handler>,
}

impl RuntimeFunction {
    fn read(bytes: &mut Bytes) -> Option<RuntimeFunction> {
        let [start, end, info] = bytes.u32s()?.map(Rva);
        Some(RuntimeFunction { range: start..end, info })
    }

    fn info(&self, image: &Image) -> Option<UnwindInfo> {
        // An odd address stands for another entry, whose data this one shares.
        if self.info.0 & 1 == 1 {
            let parent = RuntimeFunction::read(&mut image.reader(self.info - 1));
            return Some(UnwindInfo { frame_register: (0, 0), codes: Bytes::default(), parent, handler: None });
        }
        let mut bytes = image.reader(self.info);
        let [version_and_flags, _prologue_size, count, frame] = *bytes.read::<[u8; 4]>().ok()?;
        let (flags, count) = (version_and_flags >> 3, usize::from(count));
        matches!(version_and_flags & 7, 1 | 2).then_some(())?;
        let codes = bytes.read_bytes(2 * count).ok()?;
        let tail = self.info + 4 + 2 * count.next_multiple_of(2) as u32;
        let mut info =
            UnwindInfo { frame_register: (frame & 15, i32::from(frame >> 4) * 16), codes, parent: None, handler: None };
        if flags & IS_CHAINED != 0 {
            info.parent = Some(RuntimeFunction::read(&mut image.reader(tail))?);
        } else if flags & HAS_HANDLER != 0 {
            info.handler = Some(Handler::Seh { routine: image.reader(tail).u32().map(Rva)?, data: tail + 4 });
        }
        Some(info)
    }

    fn chain(&self, image: &Image) -> impl Iterator<Item = RuntimeFunction> {
        iter::successors(Some(self.clone()), |piece| piece.info(image)?.parent).take(LONGEST_CHAIN)
    }

    /// The rule once the prologue has run. Before that a function calls nothing but the stack probe.
    fn rule(&self, image: &Image) -> Option<UnwindRule> {
        // Positions count from sp, or from the base of the frame once the frame register is met.
        let mut position = 0_i32;
        let mut saved_fp = None;
        let mut fp_position = None;
        for piece in self.chain(image) {
            let UnwindInfo { frame_register, mut codes, .. } = piece.info(image)?;
            while let Ok(&[_, code]) = codes.read::<[u8; 2]>() {
                let operand = code >> 4;
                let mut size = 0;
                match code & 15 {
                    0 => {
                        saved_fp = if operand == RBP { Some(position) } else { saved_fp };
                        size = 8;
                    }
                    1 if operand == 0 => size = i32::from(codes.u16()?) * 8,
                    1 => size = codes.u32()?.try_into().ok()?,
                    2 => size = i32::from(operand) * 8 + 8,
                    3 if frame_register.0 == RBP => (position, fp_position) = (0, Some(frame_register.1)),
                    save @ (4 | 5) => {
                        let offset =
                            if save == 4 { i32::from(codes.u16()?) * 8 } else { codes.u32()?.try_into().ok()? };
                        saved_fp = if operand == RBP { Some(offset) } else { saved_fp };
                    }
                    // Where the epilogues are, one slot each.
                    6 => {}
                    // Vector registers.
                    8 => codes.skip(2).ok()?,
                    9 => codes.skip(4).ok()?,
                    // Another frame register, or the frame of an interrupt.
                    _ => return None,
                }
                position = position.checked_add(size)?;
            }
        }
        let cfa = position.checked_add(8)?;
        let saved_fp = saved_fp.map(|saved| i16::try_from(saved - cfa)).transpose().ok()?;
        Some(match fp_position {
            Some(fp) => UnwindRule::FromFp { offset: cfa - fp, saved_fp },
            None => UnwindRule::FromSp { offset: cfa, saved_fp },
        })
    }
}

fn functions(image: &Image) -> impl Iterator<Item = RuntimeFunction> {
    let table =
        image.pe_directory(object::pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION).filter(|_| image.bitness == Bitness::Bits64);
    let mut table = Bytes(table.unwrap_or_default());
    iter::from_fn(move || RuntimeFunction::read(&mut table))
        .filter(|function| image.layout.is_code(function.range.start))
}

pub fn spans(image: &Image) -> impl Iterator<Item = Span> {
    functions(image).map(|function| (function.range.clone(), function.rule(image).unwrap_or(UnwindRule::Unknown)))
}

pub fn extents(image: &Image) -> impl Iterator<Item = (Range<Rva>, Extent)> {
    functions(image).map(|function| {
        let first = function.chain(image).last().unwrap_or(function.clone());
        let handler = first.info(image).and_then(|info| info.handler);
        (function.range, Extent { function: first.range.start, handler })
    })
}
