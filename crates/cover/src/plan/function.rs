//! The plan for one function.

use std::ops::Range;
use std::sync::Arc;

use tapline_binary::{Function, FunctionLines, Place};
use tapline_core::Rva;

use super::branches::{Branch, Chooser};
use super::entrances::{Entrance, entrances};
use super::probes::Facts;
use super::spans::{Line, Spans};
use super::{Patch, lines, niche, patch};
use crate::Settings;
use crate::flow::{Class, Code, Flow, Graph, Truth, classify, decode, row_at};
use crate::written::Written;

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
    pub compiler: Arc<str>,
    pub is_optimized: bool,
    /// Some of its lines lie in bytes that could not be shown to be code.
    pub is_incomplete: bool,

    pub entrances: Vec<Entrance>,
    /// If the linker folded several functions into it: those, and that it was entered.
    pub folded: Option<(Vec<FunctionLines>, Fact)>,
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
    /// If the instruction is no jump, but has a condition's value at hand. Its edges are then the outcomes.
    pub test: Option<Test>,
    /// Without one, the jump itself is trapped a few times.
    pub patch: Option<Patch>,
}

#[derive(Clone, Copy)]
pub struct Test {
    pub truth: Truth,
    /// That the condition was false, and that it was true.
    pub outcomes: [Fact; 2],
    /// That it was evaluated with equal operands, if those prove nothing.
    pub tie: Option<Fact>,
}

impl FunctionPlan {
    /// Also returns the targets of the function's jumps to other code.
    pub fn new(
        code: &dyn Code,
        function: &Function,
        side_entries: &[Rva],
        written: &Written,
        settings: &Settings,
    ) -> (Self, Vec<Rva>) {
        let graph = Graph::new(decode(code, function, side_entries));
        let classes = classify(&graph, code.has_funclets());
        let mut spans = Spans::new(&graph, &classes, function);
        lines::correct(&mut spans, &graph, &classes, function, written);
        let mut facts = Facts::new(&graph, &spans);

        let entrances = entrances(function, &graph, &classes, &spans);
        let folded = spans.at(function.entry).filter(|_| !function.folded.is_empty());
        let chooser = Chooser { code, function, graph: &graph, classes: &classes, written };
        let branches = if settings.branches { chooser.branches(&mut facts) } else { Vec::new() };
        let allocations = allocations(code, function, &graph, &classes, &spans, settings);

        let reported = spans.lines.iter().map(|line| line.fact).chain(allocations.iter().map(|site| site.fact));
        let entered = entrances.iter().flat_map(|copy| copy.code.iter().copied().chain(copy.entry));
        reported.chain(entered).chain(folded).for_each(|fact| facts.want(fact));
        let probes = facts.place_probes();
        let jumps = patch::choose(code, &graph, &function.ranges, &probes, &mut facts);

        let edges = graph.blocks.iter().flat_map(|block| &block.edges);
        let exits = edges.filter(|edge| edge.block.is_none()).map(|edge| edge.to).collect();
        let plan = FunctionPlan {
            name: function.name.clone(),
            ranges: function.ranges.clone(),
            compiler: function.compiler.clone(),
            is_optimized: function.is_optimized,
            is_incomplete: spans.has_stray_rows && graph.listing.is_open,
            implied: facts.implied,
            entrances,
            folded: folded.map(|entry| (function.folded.clone(), entry)),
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
