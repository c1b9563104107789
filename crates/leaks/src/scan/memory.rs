//! Reading the words of a paused process, mostly in address order.

use std::ops::Range;

use tapline_agent::layout::PAGE;
use tapline_core::{Address, Bitness};
use tapline_process::Process;

use super::ranges::RangeSet;

/// Each read is a system call, so a scan reads this much at once.
const WINDOW: u64 = 256 << 10;

pub struct Memory<'a> {
    process: &'a dyn Process,
    /// What is mapped and has ever been written.
    present: RangeSet,
    window: Range<Address>,
    buffer: Vec<u64>,
}

impl<'a> Memory<'a> {
    pub fn new(process: &'a dyn Process, present: RangeSet) -> Memory<'a> {
        Memory { process, present, window: Address(0)..Address(0), buffer: vec![0; WINDOW as usize / 8] }
    }

    /// Calls `visit` with the place and value of each aligned word. Words that are not there are left out.
    #[inline]
    pub fn scan(&mut self, range: Range<Address>, mut visit: impl FnMut(Address, Address)) {
        let (bitness, mask) = (self.process.bitness(), self.process.bitness().pointer_size() - 1);
        let (mut at, end) = (Address((range.start + mask).0 & !mask), Address(range.end.0 & !mask));
        while at < end {
            if !self.window.contains(&at) {
                match self.fill(at..end) {
                    Some(start) => at = start,
                    None => return,
                }
            }
            let (first, last) =
                ((at - self.window.start) as usize, (end.min(self.window.end) - self.window.start) as usize);
            match bitness {
                Bitness::Bits64 => {
                    let words = (at.0..).step_by(8).zip(&self.buffer[first / 8..last / 8]);
                    words.for_each(|(place, word)| visit(Address(place), Address(*word)));
                }
                Bitness::Bits32 => {
                    let words =
                        (at.0..).step_by(4).zip(&bytemuck::cast_slice::<_, u32>(&self.buffer)[first / 4..last / 4]);
                    words.for_each(|(place, word)| visit(Address(place), Address((*word).into())));
                }
            }
            at = self.window.end;
        }
    }

    /// Moves the window to the first readable part of `wanted`, and returns where that starts.
    fn fill(&mut self, mut wanted: Range<Address>) -> Option<Address> {
        loop {
            let start = self.present.clip(wanted.clone()).next()?.start;
            let window = self.present.clip(start..start + WINDOW).next()?;
            // A mapping of a file can reach past the file's end.
            let first_page = start..(start + 1u64).align_up(PAGE).min(window.end);
            for window in [window, first_page.clone()] {
                let bytes = &mut bytemuck::cast_slice_mut(&mut self.buffer)[..(window.end - window.start) as usize];
                if self.process.read(start, bytes).is_ok() {
                    self.window = window;
                    return Some(start);
                }
            }
            self.window = Address(0)..Address(0);
            wanted.start = first_page.end;
            if wanted.start >= wanted.end {
                return None;
            }
        }
    }
}
