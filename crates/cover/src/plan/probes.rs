//! Chooses the probes.
//!
//! Inference runs backwards only, and never across a call: a fact implies the span that must have run just before
//! it. So a span needs no probe if every way on from it is observed. This holds when a call never returns, and after
//! attaching to a thread that is in a call. A thread that faults between two probes is reported by the tracer.

use tapline_core::Rva;

use super::spans::Spans;
use super::{Fact, Jump, Test};
use crate::flow::{EdgeId, Graph, Truth, Value};

pub struct Facts<'a> {
    graph: &'a Graph,
    spans: &'a Spans,
    pub implied: Vec<Option<Fact>>,
    wanted: Vec<usize>,
    /// For each block, the edges that have facts of their own.
    edges: Vec<Vec<(Rva, Fact)>>,
    tests: Vec<Jump>,
}

impl<'a> Facts<'a> {
    pub fn new(graph: &'a Graph, spans: &'a Spans) -> Facts<'a> {
        let mut implied = vec![None; spans.ranges.len()];
        let evidence = |span: usize| (!spans.ends_in_call[span] && !graph.listing.is_open).then_some(Fact(span as u32));
        for (block, own) in graph.blocks.iter().zip(&spans.of_block) {
            for span in own.start..own.end - 1 {
                implied[span + 1] = evidence(span);
            }
            for next in block.edges.iter().filter_map(|&edge| graph.sole_target(edge)) {
                implied[spans.of_block[next].start] = evidence(own.end - 1);
            }
        }
        Facts {
            graph,
            spans,
            implied,
            wanted: Vec::new(),
            edges: vec![Vec::new(); graph.blocks.len()],
            tests: Vec::new(),
        }
    }

    /// Asks for a span to be observed.
    pub fn want(&mut self, span: Fact) {
        self.wanted.push(span.index());
    }

    /// Asks for an edge to be observed.
    pub fn of_edge(&mut self, id: EdgeId) -> Fact {
        let edge = self.graph.blocks[id.block].edges[id.index];
        if let Some(target) = self.graph.sole_target(edge) {
            let span = Fact(self.spans.of_block[target].start as u32);
            self.want(span);
            return span;
        }
        let fact = self.add(Some(self.spans.last_of(id.block)));
        self.edges[id.block].push((edge.to, fact));
        fact
    }

    /// Asks for both outcomes of a condition that has no jump to be observed.
    pub fn of_value(&mut self, value: &Value) -> Option<Test> {
        let span = self.spans.at(value.rva)?;
        let outcomes = [(); 2].map(|()| self.add(Some(span)));
        let tie = matches!(value.truth, Truth::UnlessEqual(_)).then(|| self.add(Some(span)));
        let test = Test { truth: value.truth, outcomes, tie };
        let edges = outcomes.map(|fact| (value.rva, fact)).into();
        self.tests.push(Jump { rva: value.rva, span, edges, test: Some(test), patch: None });
        Some(test)
    }

    /// A new fact, which implies `implied`.
    pub fn add(&mut self, implied: Option<Fact>) -> Fact {
        self.implied.push(implied);
        Fact(self.implied.len() as u32 - 1)
    }

    pub fn span_at(&self, rva: Rva) -> Option<Fact> {
        self.spans.at(rva)
    }

    /// In address order.
    pub fn place_probes(&mut self) -> Vec<(Rva, Fact)> {
        let mut is_settled = vec![false; self.spans.ranges.len()];
        let mut probes = Vec::new();
        while let Some(span) = self.wanted.pop() {
            if !std::mem::replace(&mut is_settled[span], true) && !self.pass_on(span) && self.spans.is_probeable[span] {
                probes.push((self.spans.ranges[span].start, Fact(span as u32)));
            }
        }
        probes.sort_by_key(|probe| probe.0);
        probes
    }

    /// The jumps with edges that have facts of their own, and the tests, in address order.
    pub fn jumps(&mut self) -> Vec<Jump> {
        let jump = |(block, edges): (usize, &Vec<_>)| Jump {
            rva: self.graph.last_op(block).rva,
            span: self.spans.last_of(block),
            edges: edges.clone(),
            test: None,
            patch: None,
        };
        let mut jumps = Vec::from_iter(self.edges.iter().enumerate().filter(|(_, edges)| !edges.is_empty()).map(jump));
        jumps.append(&mut self.tests);
        jumps.sort_by_key(|jump| jump.rva);
        jumps
    }

    /// If all that can follow the span implies it, asks for that to be observed in its place.
    fn pass_on(&mut self, span: usize) -> bool {
        let (graph, of_block) = (self.graph, &self.spans.of_block);
        if self.spans.ends_in_call[span] || graph.listing.is_open {
            return false;
        }
        let block = self.spans.block_of(Fact(span as u32));
        if span + 1 < of_block[block].end {
            self.wanted.push(span + 1);
            return true;
        }
        let edges = &graph.blocks[block].edges;
        let has_fact = |to: Rva| self.edges[block].iter().any(|edge| edge.0 == to);
        if edges.is_empty() || !edges.iter().all(|&edge| graph.sole_target(edge).is_some() || has_fact(edge.to)) {
            return false;
        }
        self.wanted.extend(edges.iter().filter_map(|&edge| graph.sole_target(edge)).map(|next| of_block[next].start));
        true
    }
}
