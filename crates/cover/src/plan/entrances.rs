//! The functions that one piece of code stands for: its own, and those that were inlined into it.

use std::sync::Arc;

use tapline_binary::{Function, Place};

use super::Fact;
use super::spans::Spans;
use crate::flow::{Class, Graph};

/// One copy of a function. It ran if it was entered and some of its code ran.
pub struct Entrance {
    pub name: Arc<str>,
    /// The line that names it, or failing that its first.
    pub place: Place,
    /// The line on which its code starts, if that is known to be another.
    pub first_line: Option<u32>,
    pub entry: Option<Fact>,
    pub code: Vec<Fact>,
}

pub fn entrances(function: &Function, graph: &Graph, classes: &[Class], spans: &Spans) -> Vec<Entrance> {
    let mut found = Vec::new();
    // Of several rows at the entry, the later ones may be those of an inlined call.
    let first = function.rows.iter().find(|row| row.rva == function.entry).and_then(|row| row.place);
    if let Some((place, entry)) = function.declared.or(first).zip(spans.at(function.entry))
        && !function.is_artificial
    {
        let first_line = first.filter(|first| first.file == place.file && !function.is_optimized).map(|it| it.line);
        found.push(Entrance {
            name: function.name.as_str().into(),
            place,
            first_line,
            entry: Some(entry),
            code: vec![entry],
        });
    }
    for call in &function.inlined {
        let Some((name, place)) = call.callee.clone() else { continue };
        let entry = spans.at(call.entry);
        let mut code = Vec::from_iter(call.ranges.iter().filter_map(|range| spans.at(range.start)));
        // Where ways join, a copy that has no code may have been on any of them.
        if call.ranges.iter().all(|range| range.is_empty()) && !graph.is_join(call.entry) {
            code.extend(entry);
        }
        code.retain(|&fact| classes[spans.block_of(fact)] != Class::Ignored || function.is_optimized);
        found.push(Entrance { name, place, first_line: None, entry, code });
    }
    found
}
