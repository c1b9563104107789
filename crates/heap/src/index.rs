//! Finding the block that an address lies in.
//!
//! A binary search through millions of blocks would miss the cache at every step. So a hash table leads to the blocks
//! of a span of addresses, and where those are many, a table leads to the few of one granule.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tapline_core::Address;

use crate::Block;
use crate::graph::Edge;

pub const BATCH: usize = 128;
const SPAN: u64 = 1 << 20;
const GRANULE: u64 = 256;
/// A span with fewer blocks is searched without a table.
const CROWD: usize = 128;

pub struct BlockIndex<'a> {
    /// In address order, and not overlapping.
    blocks: &'a [Block],
    spans: FxHashMap<u64, Span>,
    /// Each span's number, and how many blocks start before its end, in address order.
    span_ends: Vec<(u64, usize)>,
    low: Address,
    extent: u64,
}

/// The blocks that start in one span.
struct Span {
    first: usize,
    end: usize,
    /// How many of them start before each granule, and then their number. Empty unless they are a crowd.
    before: Vec<u32>,
}

impl Span {
    fn new(blocks: &[Block], first: usize, end: usize) -> Span {
        let mut before = Vec::new();
        if end - first >= CROWD {
            before = vec![0; (SPAN / GRANULE) as usize + 1];
            blocks[first..end].iter().for_each(|block| before[granule(block.start) + 1] += 1);
            (1..before.len()).for_each(|index| before[index] += before[index - 1]);
        }
        Span { first, end, before }
    }
}

fn granule(address: Address) -> usize {
    (address.0 % SPAN / GRANULE) as usize
}

impl<'a> BlockIndex<'a> {
    pub fn new(blocks: &'a [Block]) -> BlockIndex<'a> {
        let (mut span_ends, mut end) = (Vec::new(), 0);
        while let Some(number) = blocks.get(end).map(|block| block.start.0 / SPAN) {
            end += blocks[end..].partition_point(|block| block.start.0 / SPAN == number);
            span_ends.push((number, end));
        }
        let spans = span_ends.par_iter().enumerate().with_min_len(16).map(|(index, &(number, end))| {
            let first = index.checked_sub(1).map_or(0, |previous| span_ends[previous].1);
            (number, Span::new(blocks, first, end))
        });
        let (spans, low) = (spans.collect(), blocks.first().map_or(Address(0), |block| block.start));
        BlockIndex { blocks, spans, span_ends, low, extent: blocks.last().map_or(0, |block| block.end() - low + 1) }
    }

    /// False for most words that are not pointers to blocks.
    #[inline]
    pub fn may_hold(&self, address: Address) -> bool {
        address - self.low < self.extent
    }

    #[inline]
    pub fn find(&self, address: Address) -> Option<Edge> {
        self.may_hold(address).then(|| self.find_among(self.candidates(address), address))?
    }

    /// As `find` for each of at most [`BATCH`] addresses, and several times faster on a large heap. Each step is taken
    /// for all of them before the next, so that the processor waits for their cache misses at the same time.
    pub fn find_all(&self, addresses: &[Address]) -> impl Iterator<Item = Option<Edge>> {
        let mut candidates = [(0, 0); BATCH];
        candidates.iter_mut().zip(addresses).for_each(|(range, address)| *range = self.candidates(*address));
        let start_of = |index: usize| self.blocks.get(index).map_or(0, |block| block.start.0);
        let ends = candidates[..addresses.len()].iter().map(|&(first, end)| (first, end.wrapping_sub(1)));
        std::hint::black_box(ends.fold(0, |sum, (first, last)| sum ^ start_of(first) ^ start_of(last)));
        candidates.into_iter().zip(addresses).map(|(range, address)| self.find_among(range, *address))
    }

    #[inline]
    fn find_among(&self, (first, end): (usize, usize), address: Address) -> Option<Edge> {
        let index = (first + self.blocks[first..end].partition_point(|block| block.start <= address)).checked_sub(1)?;
        let offset = address - self.blocks[index].start;
        let is_inside = offset < self.blocks[index].size.max(1);
        is_inside.then(|| Edge { block: index as u32, offset: u32::try_from(offset).unwrap_or(u32::MAX) })
    }

    /// The blocks that start near `address`. It can lie only in one of them, or in the one before them.
    #[inline]
    fn candidates(&self, address: Address) -> (usize, usize) {
        let Some(span) = self.spans.get(&(address.0 / SPAN)) else {
            let earlier = &self.span_ends[..self.span_ends.partition_point(|(number, _)| *number < address.0 / SPAN)];
            return earlier.last().map_or((0, 0), |&(_, end)| (end, end));
        };
        match span.before.get(granule(address)..granule(address) + 2) {
            Some(&[first, end]) => (span.first + first as usize, span.first + end as usize),
            _ => (span.first, span.end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::block;

    #[test]
    fn it_finds_empty_blocks_and_those_that_cross_spans() {
        let blocks = [block(0x1000, 0x30_2010), block(0x30_3020, 16), block(0x30_3040, 0)];
        let index = BlockIndex::new(&blocks);
        let found = [0xfff, 0x20_2800, 0x30_3008, 0x30_3010, 0x30_3030, 0x30_3040]
            .map(|at| index.find(Address(at)).map(|edge| edge.block));
        assert_eq!(found, [None, Some(0), Some(0), None, None, Some(2)]);
    }

    #[test]
    fn a_crowded_span_agrees_with_a_plain_search() {
        let blocks: Vec<_> = (0..600).map(|n| block(SPAN - 50_000 + n * n, (2 * n).saturating_sub(n % 5))).collect();
        let index = BlockIndex::new(&blocks);
        for address in (SPAN - 50_010..SPAN + 320_000).step_by(7).map(Address) {
            let before = blocks.partition_point(|block| block.start <= address).checked_sub(1);
            let expected = before.filter(|&at| address - blocks[at].start < blocks[at].size.max(1));
            assert_eq!(index.find(address).map(|edge| edge.block as usize), expected, "at {address}");
            assert!(index.find_all(&[Address(0), address]).eq([None, index.find(address)]), "at {address}");
        }
    }
}
