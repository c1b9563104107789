//! Compiles every kind of unwind data into one table of rows.

mod calls;
mod cfi;
mod frame;
mod infer;
mod pdata;
mod trace;

use std::ops::Range;

use tapline_core::Rva;

use crate::image::Image;
use crate::module::Module;
use crate::ranges::{self, RangeMap};
use crate::{UnwindRow, UnwindRule};

/// The pieces of code that unwind data describes.
pub type Extents = RangeMap<Extent>;

pub struct Extent {
    /// The start of the function that this piece belongs to, as far as the data tells.
    pub function: Rva,
    pub handler: Option<Handler>,
}

/// What the runtime consults when an exception passes.
#[derive(Clone, Copy)]
pub enum Handler {
    /// The table of GCC and Clang.
    Lsda(Rva),
    /// A Windows handler, with data that only it understands.
    Seh { routine: Rva, data: Rva },
}

/// The rule for a run of code.
type Span = (Range<Rva>, UnwindRule);

pub fn extents(image: &Image) -> Extents {
    pdata::extents(image).chain(cfi::extents(image)).collect()
}

pub struct Table {
    pub rows: Vec<UnwindRow>,
    /// Where functions without unwind data seem to start, in order.
    pub inferred_starts: Vec<Rva>,
}

pub fn table(module: &Module) -> Table {
    let image = &module.image;
    let mut spans: Vec<Span> = pdata::spans(image).collect();
    cfi::add_eh_frame(image, &mut spans);
    cfi::add_debug_frame(module, &mut spans);
    spans.sort_by_key(|(range, _)| range.start);

    let covered = || spans.iter().map(|(range, _)| range.clone());
    let holes: Vec<_> = image.layout.code.iter().flat_map(|code| ranges::holes(code.clone(), covered())).collect();
    let inferred_starts = infer::fill(module, &holes, &mut spans);
    Table { rows: rows(spans), inferred_starts }
}

/// Of spans that overlap, the earlier one counts.
fn rows(mut spans: Vec<Span>) -> Vec<UnwindRow> {
    spans.sort_by_key(|(range, _)| range.start);
    let mut rows: Vec<UnwindRow> = Vec::new();
    let mut push = |start, rule| {
        if rows.last().map_or(UnwindRule::Unknown, |last| last.rule) != rule {
            rows.push(UnwindRow { start, rule });
        }
    };
    let mut end = Rva(0);
    for (range, rule) in spans.into_iter().filter(|(range, _)| !range.is_empty()) {
        if range.start > end {
            push(end, UnwindRule::Unknown);
        }
        if range.end > end {
            push(range.start.max(end), rule);
            end = range.end;
        }
    }
    push(end, UnwindRule::Unknown);
    rows
}
