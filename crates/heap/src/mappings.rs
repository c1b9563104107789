//! Which of the program's own mappings are in use: those that anything outside them points anywhere into.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashSet;
use tapline_core::Address;

use crate::{Block, Verdict};

pub struct HeldMappings<'a> {
    pieces: &'a [(Block, u64)],
    is_held: Vec<AtomicBool>,
}

impl<'a> HeldMappings<'a> {
    /// See [`Heap::mappings`](crate::Heap::mappings).
    pub fn new(pieces: &'a [(Block, u64)]) -> HeldMappings<'a> {
        HeldMappings { pieces, is_held: pieces.iter().map(|_| AtomicBool::new(false)).collect() }
    }

    /// Takes note of a `word` that was found at `place`.
    #[inline]
    pub fn note(&self, place: Address, word: Address) {
        if let Some(index) = self.pieces.partition_point(|(piece, _)| piece.start <= word).checked_sub(1)
            && self.pieces[index].0.range().contains(&word)
            && !self.pieces[index].0.range().contains(&place)
            && !self.is_held[index].load(Relaxed)
        {
            self.is_held[index].store(true, Relaxed);
        }
    }

    /// A pointer into one piece holds all pieces of its mapping.
    pub fn verdicts(&self) -> Vec<Verdict> {
        let numbers = || self.pieces.iter().map(|(_, number)| *number);
        let held: FxHashSet<u64> =
            numbers().zip(&self.is_held).filter_map(|(number, is)| is.load(Relaxed).then_some(number)).collect();
        numbers().map(|number| if held.contains(&number) { Verdict::Reachable } else { Verdict::Lost }).collect()
    }
}
