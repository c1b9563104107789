//! Sorting blocks by what points at them, as valgrind does. Pure: the caller supplies the pointers.

use rustc_hash::FxHashMap;
use tapline_core::Address;
use tapline_model::Kind;

use crate::agent::Block;

const INDEX_GRANULE: u64 = 4096;

/// A pointer into a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub block: u32,
    /// Saturates.
    pub offset: u32,
}

/// Finds the block that an address lies in.
pub struct BlockIndex<'a> {
    /// In address order, and not overlapping.
    blocks: &'a [Block],
    /// The blocks that start in each granule, since a search through millions would miss the cache at every step.
    granules: FxHashMap<u64, (u32, u32)>,
    low: Address,
    span: u64,
}

impl<'a> BlockIndex<'a> {
    pub fn new(blocks: &'a [Block]) -> BlockIndex<'a> {
        let (mut granules, mut first) = (FxHashMap::default(), 0);
        for run in blocks.chunk_by(|a, b| a.start.0 / INDEX_GRANULE == b.start.0 / INDEX_GRANULE) {
            granules.insert(run[0].start.0 / INDEX_GRANULE, (first, first + run.len() as u32));
            first += run.len() as u32;
        }
        let low = blocks.first().map_or(Address(0), |block| block.start);
        BlockIndex { blocks, granules, low, span: blocks.last().map_or(0, |block| block.end() - low + 1) }
    }

    #[inline]
    pub fn find(&self, address: Address) -> Option<Edge> {
        if address - self.low >= self.span {
            return None;
        }
        let (first, end) =
            self.granules.get(&(address.0 / INDEX_GRANULE)).copied().unwrap_or((0, self.blocks.len() as u32));
        let after =
            first as usize + self.blocks[first as usize..end as usize].partition_point(|block| block.start <= address);
        let index = after.checked_sub(1)?;
        let offset = address - self.blocks[index].start;
        let is_inside = offset < self.blocks[index].size.max(1);
        is_inside.then(|| Edge { block: index as u32, offset: u32::try_from(offset).unwrap_or(u32::MAX) })
    }
}

/// The pointers in each block, in the blocks' order.
#[derive(Default)]
pub struct Graph {
    edges: Vec<Edge>,
    ends: Vec<usize>,
}

pub struct Verdicts {
    pub kinds: Vec<Kind>,
    /// For an indirect block, a block that points at it, directly or not, and is nearer to the lost one.
    parents: Vec<u32>,
}

impl Verdicts {
    /// The lost block that an indirect one hangs from.
    pub fn leader(&mut self, block: usize) -> usize {
        let mut leader = block;
        while self.kinds[leader] == Kind::Indirect {
            leader = self.parents[leader] as usize;
        }
        let mut member = block;
        while member != leader {
            member = std::mem::replace(&mut self.parents[member], leader as u32) as usize;
        }
        leader
    }
}

impl Graph {
    #[inline]
    pub fn add(&mut self, edge: Edge) {
        self.edges.push(edge);
    }

    /// The edges added since the last call are the next block's.
    pub fn end_block(&mut self) {
        self.ends.push(self.edges.len());
    }

    fn edges_of(&self, block: u32) -> &[Edge] {
        let start = (block as usize).checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.edges[start..self.ends[block as usize]]
    }

    /// `owns` tells whether a pointer into the middle of a block is a usual way to hold it. It may be slow.
    pub fn judge(&self, roots: Vec<Edge>, mut owns: impl FnMut(Edge) -> bool) -> Verdicts {
        let mut kinds = vec![Kind::Lost; self.ends.len()];
        let (mut pending, mut interior, mut weak) = (roots, Vec::new(), Vec::new());
        loop {
            while let Some(edge) = pending.pop() {
                if kinds[edge.block as usize] == Kind::Reachable {
                    continue;
                }
                if edge.offset != 0 {
                    interior.push(edge);
                    continue;
                }
                kinds[edge.block as usize] = Kind::Reachable;
                pending.extend(self.edges_of(edge.block));
            }
            let Some(edge) = interior.pop() else { break };
            match kinds[edge.block as usize] {
                Kind::Reachable => {}
                _ if owns(edge) => pending.push(Edge { offset: 0, ..edge }),
                _ => weak.push(edge),
            }
        }

        while let Some(edge) = weak.pop() {
            if kinds[edge.block as usize] == Kind::Lost {
                kinds[edge.block as usize] = Kind::Possible;
                weak.extend(self.edges_of(edge.block));
            }
        }

        // Each lost block in turn claims the lost ones that it leads to, earlier leaders included.
        let mut parents = vec![0; kinds.len()];
        for leader in 0..kinds.len() as u32 {
            if kinds[leader as usize] == Kind::Lost {
                pending.extend(self.edges_of(leader));
            }
            while let Some(edge) = pending.pop() {
                if edge.block != leader && kinds[edge.block as usize] == Kind::Lost {
                    (kinds[edge.block as usize], parents[edge.block as usize]) = (Kind::Indirect, leader);
                    pending.extend(self.edges_of(edge.block));
                }
            }
        }
        Verdicts { kinds, parents }
    }
}

#[cfg(test)]
mod tests {
    use Kind::*;
    use tapline_agent::layout::Layer;

    use super::*;
    use crate::agent::StackId;

    fn start(block: u32) -> Edge {
        Edge { block, offset: 0 }
    }

    fn middle(block: u32) -> Edge {
        Edge { block, offset: 8 }
    }

    fn graph(blocks: &[&[Edge]]) -> Graph {
        let mut graph = Graph::default();
        for edges in blocks {
            edges.iter().for_each(|edge| graph.add(*edge));
            graph.end_block();
        }
        graph
    }

    #[test]
    fn a_cycle_has_one_lost_block() {
        let verdicts = graph(&[&[start(1)], &[start(2)], &[start(0)]]).judge(vec![], |_| false);
        assert_eq!(verdicts.kinds, [Lost, Indirect, Indirect]);
    }

    #[test]
    fn a_list_that_runs_downwards_hangs_from_its_head() {
        let mut verdicts = graph(&[&[], &[start(0)], &[middle(1)]]).judge(vec![], |_| false);
        assert_eq!(verdicts.kinds, [Indirect, Indirect, Lost]);
        assert_eq!(verdicts.leader(0), 2);
    }

    #[test]
    fn an_interior_pointer_makes_all_behind_it_doubtful() {
        let graph = graph(&[&[start(1)], &[], &[middle(0)]]);
        assert_eq!(graph.judge(vec![start(2)], |_| false).kinds, [Possible, Possible, Reachable]);
        assert_eq!(graph.judge(vec![start(2)], |_| true).kinds, [Reachable; 3]);
        assert_eq!(graph.judge(vec![start(1), start(2)], |_| false).kinds, [Possible, Reachable, Reachable]);
    }

    #[test]
    fn the_index_finds_empty_blocks_and_those_that_span_granules() {
        let block = |start, size| Block { start: Address(start), size, stack: StackId(1), layer: Layer::Heap };
        let blocks = [block(0x1000, 0x2010), block(0x3020, 16), block(0x3040, 0)];
        let index = BlockIndex::new(&blocks);
        let found =
            [0xfff, 0x2800, 0x3008, 0x3010, 0x3030, 0x3040].map(|at| index.find(Address(at)).map(|edge| edge.block));
        assert_eq!(found, [None, Some(0), Some(0), None, None, Some(2)]);
    }
}
