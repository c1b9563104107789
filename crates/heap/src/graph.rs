//! Sorting blocks by what points at them, as valgrind does.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

/// How many blocks each [`Shard`] but the last has.
pub const SHARD: usize = 1 << 12;
/// Less work than this is not worth sharing between threads.
const BATCH: usize = 1 << 10;

/// A pointer into a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub block: u32,
    /// Offsets past 4 GB are all `u32::MAX`.
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing points at it.
    Lost,
    /// Only lost blocks lead to it. `leader` is the index of the one that it is counted with.
    Indirect {
        leader: u32,
    },
    /// Only pointers into the middle of a block lead to it.
    Possible,
    Reachable,
}

/// The pointers in a run of blocks, which one thread reads.
#[derive(Default)]
pub struct Shard {
    edges: Vec<Edge>,
    /// Where each block's edges end.
    ends: Vec<usize>,
}

impl Shard {
    /// Edges are added in the order of the blocks that they are in. `from` counts from the shard's first block.
    #[inline]
    pub fn add(&mut self, from: usize, edge: Edge) {
        self.ends.resize(from, self.edges.len());
        self.edges.push(edge);
    }

    pub fn finish(mut self, blocks: usize) -> Shard {
        self.ends.resize(blocks, self.edges.len());
        self.ends.shrink_to_fit();
        self.edges.shrink_to_fit();
        self
    }
}

/// The pointers in each block, in the blocks' order.
pub struct Graph(pub Vec<Shard>);

/// What following some edges has found.
#[derive(Default)]
struct Frontier {
    /// Blocks that are newly known to be reachable.
    reached: Vec<u32>,
    /// Pointers into the middle of blocks that were not yet reachable.
    interior: Vec<Edge>,
}

impl Frontier {
    /// Two threads may both add a block, which costs less than an atomic exchange for every one.
    #[inline]
    fn follow(&mut self, edges: &[Edge], is_reachable: &[AtomicBool]) {
        for edge in edges.iter().filter(|edge| !is_reachable[edge.block as usize].load(Relaxed)) {
            if edge.offset == 0 {
                is_reachable[edge.block as usize].store(true, Relaxed);
                self.reached.push(edge.block);
            } else {
                self.interior.push(*edge);
            }
        }
    }
}

impl Graph {
    #[inline]
    fn edges_of(&self, block: u32) -> &[Edge] {
        let (shard, index) = (&self.0[block as usize / SHARD], block as usize % SHARD);
        &shard.edges[index.checked_sub(1).map_or(0, |previous| shard.ends[previous])..shard.ends[index]]
    }

    /// `owns` tells whether a pointer into the middle of a block is a usual way to hold it. It may be slow.
    pub fn judge(&self, roots: &[Edge], owns: impl Fn(Edge) -> bool + Sync) -> Vec<Verdict> {
        let blocks = self.0.iter().flat_map(|shard| &shard.ends);
        let is_reachable: Vec<AtomicBool> = blocks.map(|_| AtomicBool::new(false)).collect();
        let doubtful = self.mark_reachable(roots, &is_reachable, owns);
        let verdict = |is: AtomicBool| if is.into_inner() { Verdict::Reachable } else { Verdict::Lost };
        let mut verdicts: Vec<Verdict> = is_reachable.into_iter().map(verdict).collect();
        self.mark_possible(doubtful, &mut verdicts);
        self.mark_indirect(&mut verdicts);
        verdicts
    }

    /// Returns the interior pointers that do not hold their blocks.
    fn mark_reachable(
        &self,
        roots: &[Edge],
        is_reachable: &[AtomicBool],
        owns: impl Fn(Edge) -> bool + Sync,
    ) -> Vec<Edge> {
        let (mut frontier, mut doubtful) = (Frontier::default(), Vec::new());
        frontier.follow(roots, is_reachable);
        while !frontier.reached.is_empty() || !frontier.interior.is_empty() {
            self.spread(&mut frontier, is_reachable);
            // By now most of these blocks have been reached by their starts, and need not be asked about.
            let mut interior = std::mem::take(&mut frontier.interior);
            interior.retain(|edge| !is_reachable[edge.block as usize].load(Relaxed));
            interior.par_sort_unstable();
            interior.dedup();
            let answers: Vec<bool> = interior.par_iter().with_min_len(BATCH).map(|edge| owns(*edge)).collect();
            for (edge, is_owner) in interior.into_iter().zip(answers) {
                if is_owner {
                    frontier.follow(&[Edge { offset: 0, ..edge }], is_reachable);
                } else {
                    doubtful.push(edge);
                }
            }
        }
        doubtful
    }

    /// Follows pointers to the starts of blocks breadth first, so that threads can share each level.
    fn spread(&self, frontier: &mut Frontier, is_reachable: &[AtomicBool]) {
        let expand = |blocks: &[u32], into: &mut Frontier| {
            blocks.iter().for_each(|block| into.follow(self.edges_of(*block), is_reachable));
        };
        let mut level = Vec::new();
        while !frontier.reached.is_empty() {
            level.clear();
            std::mem::swap(&mut level, &mut frontier.reached);
            if level.len() <= BATCH {
                expand(&level, frontier);
                continue;
            }
            // In address order the edges are read in sequence, and a block that was added twice is dropped.
            level.par_sort_unstable();
            level.dedup();
            let parts = level.par_chunks(BATCH).fold(Frontier::default, |mut part, blocks| {
                expand(blocks, &mut part);
                part
            });
            for part in parts.collect::<Vec<_>>() {
                frontier.reached.extend(part.reached);
                frontier.interior.extend(part.interior);
            }
        }
    }

    fn mark_possible(&self, mut pending: Vec<Edge>, verdicts: &mut [Verdict]) {
        while let Some(edge) = pending.pop() {
            if verdicts[edge.block as usize] == Verdict::Lost {
                verdicts[edge.block as usize] = Verdict::Possible;
                pending.extend(self.edges_of(edge.block));
            }
        }
    }

    /// Each lost block in turn claims the lost ones that it leads to, earlier leaders included.
    fn mark_indirect(&self, verdicts: &mut [Verdict]) {
        let mut pending: Vec<Edge> = Vec::new();
        for leader in 0..verdicts.len() as u32 {
            if verdicts[leader as usize] == Verdict::Lost {
                pending.extend(self.edges_of(leader));
            }
            while let Some(edge) = pending.pop() {
                if edge.block != leader && verdicts[edge.block as usize] == Verdict::Lost {
                    verdicts[edge.block as usize] = Verdict::Indirect { leader };
                    pending.extend(self.edges_of(edge.block));
                }
            }
        }
        (0..verdicts.len()).for_each(|block| hand_to_last_leader(verdicts, block));
    }
}

/// A leader that was claimed in its turn passes its blocks on to the one that claimed it.
fn hand_to_last_leader(verdicts: &mut [Verdict], mut block: usize) {
    let mut last = block;
    while let Verdict::Indirect { leader } = verdicts[last] {
        last = leader as usize;
    }
    while let Verdict::Indirect { leader } = &mut verdicts[block] {
        block = std::mem::replace(leader, last as u32) as usize;
    }
}

#[cfg(test)]
mod tests {
    use Verdict::*;

    use super::*;

    fn start(block: u32) -> Edge {
        Edge { block, offset: 0 }
    }

    fn middle(block: u32) -> Edge {
        Edge { block, offset: 8 }
    }

    fn graph(blocks: &[&[Edge]]) -> Graph {
        let mut shard = Shard::default();
        for (from, edges) in blocks.iter().enumerate() {
            edges.iter().for_each(|edge| shard.add(from, *edge));
        }
        Graph(vec![shard.finish(blocks.len())])
    }

    #[test]
    fn a_cycle_has_one_lost_block() {
        let verdicts = graph(&[&[start(1)], &[start(2)], &[start(0)]]).judge(&[], |_| false);
        assert_eq!(verdicts, [Lost, Indirect { leader: 0 }, Indirect { leader: 0 }]);
    }

    #[test]
    fn a_list_that_runs_downwards_hangs_from_its_head() {
        let verdicts = graph(&[&[], &[start(0)], &[middle(1)]]).judge(&[], |_| false);
        assert_eq!(verdicts, [Indirect { leader: 2 }, Indirect { leader: 2 }, Lost]);
    }

    #[test]
    fn an_interior_pointer_makes_all_behind_it_doubtful() {
        let graph = graph(&[&[start(1)], &[], &[middle(0)]]);
        assert_eq!(graph.judge(&[start(2)], |_| false), [Possible, Possible, Reachable]);
        assert_eq!(graph.judge(&[start(2)], |_| true), [Reachable; 3]);
        assert_eq!(graph.judge(&[start(1), start(2)], |_| false), [Possible, Reachable, Reachable]);
    }
}
