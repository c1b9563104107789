//! The plan for one function.

use std::ops::Range;

use tapline_binary::{Function, Place};
use tapline_core::Rva;

use super::probes::Facts;
use super::spans::Spans;
use super::{Patch, niche, patch};
use crate::Settings;
use crate::flow::{Class, Code, Flow, Graph, classify, decisions, decode, row_at};

/// That a span of instructions began to run, or that a jump went a certain way. Numbered within its function, spans
/// first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fact(pub u32);

impl Fact {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct FunctionPlan {
    pub name: String,
    pub ranges: Vec<Range<Rva>>,
    pub is_optimized: bool,
    /// Some of its lines lie in bytes that could not be shown to be code.
    pub is_incomplete: bool,

    /// The line on which it starts, unless it is the compiler's or starts in a file that is not covered.
    pub start: Option<(Place, Fact)>,
    pub lines: Vec<Line>,
    pub branches: Vec<Branch>,
    pub allocations: Vec<Allocation>,

    /// The instructions that each of the first facts is about, in address order.
    pub spans: Vec<Range<Rva>>,
    /// For each fact, the one that is certain to have come just before it.
    pub implied: Vec<Option<Fact>>,
    /// In address order.
    pub probes: Vec<(Rva, Fact)>,
    /// In address order.
    pub jumps: Vec<Jump>,
    /// The sites of bypasses, each with its jump's place, in address order.
    bypassed: Vec<(Rva, Rva)>,
}

/// One of the facts that show that a line ran.
pub struct Line {
    pub place: Place,
    pub fact: Fact,
    /// Whether the line is missed if none of its facts is seen, rather than left out.
    pub is_required: bool,
}

pub struct Branch {
    pub place: Place,
    /// A way was taken if any of its facts is seen.
    pub ways: Vec<Vec<Fact>>,
}

pub struct Allocation {
    pub place: Place,
    pub allocator: String,
    pub fact: Fact,
}

/// A jump with edges that no probe can show, because other code leads to the same places.
pub struct Jump {
    pub rva: Rva,
    /// That the jump was reached.
    pub span: Fact,
    pub edges: Vec<(Rva, Fact)>,
    /// Without one, the jump itself is trapped a few times.
    pub patch: Option<Patch>,
}

impl FunctionPlan {
    /// Also returns the targets of the function's jumps to other code.
    pub fn new(code: &dyn Code, function: &Function, side_entries: &[Rva], settings: &Settings) -> (Self, Vec<Rva>) {
        let graph = Graph::new(decode(code, function, side_entries));
        let classes = classify(&graph, code.has_funclets());
        let spans = Spans::new(&graph, &classes, function);
        let mut facts = Facts::new(&graph, &spans);

        let start = place_at(function, function.entry).zip(spans.at(function.entry));
        let start = start.filter(|_| !function.is_artificial);
        let mut branches = Vec::new();
        if settings.branches && !function.is_artificial {
            for decision in decisions(&graph, &classes, function, !code.has_funclets()) {
                let Some(place) = place_at(function, decision.rva) else { continue };
                let ways = decision.ways.iter().map(|way| way.iter().map(|&edge| facts.of_edge(edge)).collect());
                branches.push(Branch { place, ways: ways.collect() });
            }
        }
        let allocations = allocations(code, function, &graph, &classes, &spans, settings);

        let reported = spans.lines.iter().map(|line| line.fact).chain(allocations.iter().map(|site| site.fact));
        reported.chain(start.map(|start| start.1)).for_each(|fact| facts.want(fact));
        let probes = facts.place_probes();
        let jumps = patch::choose(code, &graph, &function.ranges, &probes, &mut facts);

        let edges = graph.blocks.iter().flat_map(|block| &block.edges);
        let exits = edges.filter(|edge| edge.block.is_none()).map(|edge| edge.to).collect();
        let plan = FunctionPlan {
            name: function.name.clone(),
            ranges: function.ranges.clone(),
            is_optimized: function.is_optimized,
            is_incomplete: spans.has_stray_rows && graph.listing.is_open,
            implied: facts.implied,
            start,
            lines: spans.lines,
            branches,
            allocations,
            spans: spans.ranges,
            probes,
            bypassed: bypassed(&jumps),
            jumps,
        };
        (plan, exits)
    }

    pub fn probe_at(&self, rva: Rva) -> Option<Fact> {
        self.probes.binary_search_by_key(&rva, |probe| probe.0).ok().map(|index| self.probes[index].1)
    }

    pub fn jump_at(&self, rva: Rva) -> Option<&Jump> {
        self.jumps.binary_search_by_key(&rva, |jump| jump.rva).ok().map(|index| &self.jumps[index])
    }

    /// The jump whose patch changes the code at `rva`.
    pub fn patched_at(&self, rva: Rva) -> Option<&Jump> {
        let next = self.jumps.partition_point(|jump| jump.rva < rva);
        let mut near = self.jumps[next.saturating_sub(1)..].iter().take(2);
        near.find(|jump| jump.patch.as_ref().is_some_and(|patch| patch.code.contains(&rva)))
    }

    /// The jump whose bypass has a site at `rva`.
    pub fn bypassed_at(&self, rva: Rva) -> Option<&Jump> {
        self.jump_at(self.bypassed[self.bypassed.binary_search_by_key(&rva, |site| site.0).ok()?].1)
    }

    /// The jump whose niche is at `rva`.
    pub fn leading_to_niche(&self, rva: Rva) -> Option<&Jump> {
        let first = self.jumps.partition_point(|jump| jump.rva + niche::REACH < rva);
        let mut near = self.jumps[first..].iter().take_while(|jump| jump.rva <= rva + niche::REACH);
        near.find(|jump| jump.patch.as_ref().and_then(Patch::niche).is_some_and(|(niche, _)| niche.rva == rva))
    }

    pub fn span_at(&self, rva: Rva) -> Option<Fact> {
        super::spans::span_at(&self.spans, rva)
    }
}

fn bypassed(jumps: &[Jump]) -> Vec<(Rva, Rva)> {
    let bypasses = jumps.iter().filter_map(|jump| Some((jump.rva, jump.patch.as_ref()?.bypass.as_ref()?)));
    let mut sites = Vec::from_iter(bypasses.flat_map(|(jump, bypass)| bypass.sites().map(move |site| (site, jump))));
    sites.sort();
    sites
}

/// The line that the instruction at `rva` belongs to.
fn place_at(function: &Function, rva: Rva) -> Option<Place> {
    row_at(function, rva)?.place
}

fn allocations(
    code: &dyn Code,
    function: &Function,
    graph: &Graph,
    classes: &[Class],
    spans: &Spans,
    settings: &Settings,
) -> Vec<Allocation> {
    let Some(name_of) = &settings.allocation_site_name else { return Vec::new() };
    let live =
        (0..graph.blocks.len()).filter(|&block| classes[block] == Class::Live).flat_map(|block| graph.ops(block));
    live.filter(|op| !matches!(op.flow, Flow::Jump(to) | Flow::Conditional(to) if graph.block_at(to).is_some()))
        .filter_map(|op| {
            let allocator = name_of(code.callee_name(op.callee?)?)?;
            Some(Allocation { place: place_at(function, op.rva)?, allocator, fact: spans.at(op.rva)? })
        })
        .collect()
}
