//! What can be said of the lines of optimized code, in which a statement's start and its instructions have parted.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use tapline_binary::Place;
use tapline_source::{Outline, StatementKind};

use super::Outcome;
use super::file::outcome_of;
use crate::plan::{Fact, Line, Role};

/// For each kind of evidence that a line has, whether it was seen.
#[derive(Default)]
struct Evidence {
    start: Option<bool>,
    start_at_join: Option<bool>,
    code: Option<bool>,
    speculated: Option<bool>,
}

/// Instructions may be moved to where they run in any case, and a start to where ways join. So a line is hit only if
/// both ran.
pub(super) fn outcomes<'a>(lines: impl Iterator<Item = &'a Line>, ran: impl Fn(Fact) -> bool) -> Vec<(Place, Outcome)> {
    let mut places = FxHashMap::<Place, Evidence>::default();
    for line in lines {
        let evidence = places.entry(line.place).or_default();
        let note = |kind: &mut Option<bool>| *kind = Some(ran(line.fact)).max(*kind);
        match line.role {
            Role::Statement => _ = (note(&mut evidence.start), note(&mut evidence.code)),
            Role::Start => note(&mut evidence.start),
            Role::StartAtJoin => note(&mut evidence.start_at_join),
            Role::Code => note(&mut evidence.code),
            Role::Speculated => note(&mut evidence.speculated),
        }
    }
    let outcome = |Evidence { start, start_at_join, code, speculated }| match (start.max(start_at_join), code) {
        (Some(true) | None, Some(true)) => Outcome::Hit,
        (Some(true), None) => Outcome::Unknown,
        (None, None) if speculated == Some(true) => Outcome::Unknown,
        _ if start == Some(true) => Outcome::Unknown,
        _ => Outcome::Missed,
    };
    places.into_iter().map(|(place, evidence)| (place, outcome(evidence))).collect()
}

/// Adds the statements that have no row at all, in functions that have. One is missed if the way to it is. `lines` are the
/// file's, united.
pub(super) fn complete(outline: &Outline, lines: &mut Vec<(u32, Outcome)>) {
    let best = |range: &RangeInclusive<u32>| {
        let rest = &lines[lines.partition_point(|line| line.0 < *range.start())..];
        rest.iter().take_while(|line| line.0 <= *range.end()).map(|line| line.1).max()
    };
    let of_functions = Vec::from_iter(outline.functions.iter().map(|function| best(&function.lines)));
    let (mut found, mut unreached_starts) = (Vec::new(), Vec::new());
    // The block in which a statement was missed, so that none after it can have run.
    let mut unreached: Option<&RangeInclusive<u32>> = None;
    for statement in &outline.statements {
        let line = statement.line;
        unreached = unreached.filter(|block| block.contains(&line) && statement.kind != StatementKind::Label);
        let of_function = outline.function_at(line).and_then(|function| of_functions[function]);
        let Some(of_function) = of_function.filter(|_| statement.kind.has_code()) else { continue };
        match outline.clause_lines_from(line).filter_map(|line| outcome_of(lines, line)).max() {
            Some(Outcome::Missed) => unreached = unreached.or(Some(&statement.block)),
            Some(Outcome::Hit) => unreached = None,
            Some(Outcome::Unknown) => unreached_starts.extend(unreached.map(|_| line)),
            None if outline.arm_at(line).is_some_and(|arm| best(&arm).is_none()) => {}
            None if of_function == Outcome::Missed || unreached.is_some() => found.push((line, Outcome::Missed)),
            None => found.push((line, Outcome::Unknown)),
        }
    }
    // A closing brace has code on some of the ways to it only, so it is missed just when its function is.
    let unrun = outline.functions.iter().zip(&of_functions).filter(|(_, outcome)| **outcome == Some(Outcome::Missed));
    found.extend(unrun.map(|(function, _)| (*function.lines.end(), Outcome::Missed)));
    lines.retain_mut(|(line, outcome)| {
        if *outcome == Outcome::Unknown && unreached_starts.binary_search(line).is_ok() {
            *outcome = Outcome::Missed;
        }
        let Some(index) = outline.function_at(*line).filter(|&index| of_functions[index] == Some(Outcome::Hit)) else {
            return true;
        };
        let is_bare =
            *outcome != Outcome::Hit && *line != outline.functions[index].name_line && !outline.has_statement_at(*line);
        *outcome = if is_bare { Outcome::Unknown } else { *outcome };
        !is_bare || line != outline.functions[index].lines.end()
    });
    lines.append(&mut found);
}
