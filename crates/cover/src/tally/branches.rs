//! Unites the branches of a file's templates and inlined copies, and adds the conditions that have none.

use std::sync::Arc;

use tapline_model::{Branch, Build, Way, unite_builds};
use tapline_source::{Macros, Outline};

use super::Outcome;
use super::file::outcome_of;
use crate::plan::FunctionPlan;
use crate::written::Written;

#[derive(Default)]
pub struct Branches(Vec<Instance>);

/// The branches that one instance or copy of a function has on one line.
struct Instance {
    template: Arc<str>,
    /// `None` if it is optimized.
    compiler: Option<Arc<str>>,
    branches: Vec<Branch>,
}

impl Branches {
    pub fn add(&mut self, template: Arc<str>, from: &FunctionPlan, branches: Vec<Branch>) {
        self.0.push(Instance { template, compiler: (!from.is_optimized).then(|| from.compiler.clone()), branches });
    }

    /// `lines` are the file's, united.
    pub(super) fn finish(
        mut self,
        written: &Written,
        file: u32,
        lines: &[(u32, Outcome)],
        is_optimized: bool,
    ) -> Vec<Branch> {
        fn key(instance: &Instance) -> (u32, &str) {
            (instance.branches[0].line, &instance.template)
        }
        self.0.sort_by(|a, b| key(a).cmp(&key(b)));
        let mut branches = Vec::new();
        for instances in self.0.chunk_by_mut(|a, b| key(a) == key(b)) {
            let ran = |it: &Instance| it.branches.iter().flat_map(|branch| &branch.ways).any(|way| *way == Way::Taken);
            // An optimizer shapes each copy differently, so one that never ran is no further condition.
            let best = instances.iter().map(|it| (ran(it), it.branches.len())).max();
            let is_kept =
                |it: &&mut Instance| it.compiler.is_some() || ran(it) || Some((false, it.branches.len())) == best;
            let builds = instances.iter_mut().filter(is_kept);
            branches.extend(unite_builds(
                builds
                    .map(|it| Build { branches: std::mem::take(&mut it.branches), compiler: it.compiler.as_deref() })
                    .collect(),
            ));
        }
        if let Some(outline) = written.outline(file).filter(|_| written.counts_branches) {
            branches
                .iter_mut()
                .for_each(|branch| branch.line = line_of_cause(branch.line, outline, written, file, lines));
            // Without optimization an `if` lacks a jump only if it is constant, as a macro in it may make it.
            let may_be_constant = |clause: usize| match is_optimized || outline.clauses[clause].computes {
                true => written.calls_macro(file, clause),
                false => !written.macros_in(file, clause, &|_| true).is_empty(),
            };
            branches.extend(unobserved(outline, &branches, lines, may_be_constant));
        }
        branches.retain(|branch| !branch.ways.is_empty());
        number_branches(&mut branches);
        branches
    }
}

/// A compiler may put a jump on any line of its statement. One on a line with no condition or macro goes to a line that
/// has one.
fn line_of_cause(line: u32, outline: &Outline, written: &Written, file: u32, lines: &[(u32, Outcome)]) -> u32 {
    let has_condition = |line: u32| outline.conditions.binary_search_by_key(&line, |it| it.line).is_ok();
    let Some(clause) = outline.clause_at(line).filter(|_| !has_condition(line)) else { return line };
    let own = Vec::from_iter(outline.clause_lines(line).chain(outline.clause_lines_from(line).skip(1)));
    if own.len() == 1 {
        return line;
    }
    let macros = written.macros_in(file, clause, &|_| true);
    if macros.contains(&(Macros::Possible, line)) && macros.iter().all(|found| found.0 == Macros::Possible) {
        return line;
    }
    let is_cause = |other: u32| has_condition(other) || macros.contains(&(Macros::Called, other));
    let causes = own.into_iter().filter(|&other| is_cause(other) && outcome_of(lines, other).is_some());
    causes.min_by_key(|other| other.abs_diff(line)).unwrap_or(line)
}

/// A branch for each condition that has code but nothing to show its ways.
fn unobserved(
    outline: &Outline,
    branches: &[Branch],
    lines: &[(u32, Outcome)],
    may_be_constant: impl Fn(usize) -> bool,
) -> Vec<Branch> {
    let mut observed = vec![0_u32; outline.clauses.len()];
    branches.iter().filter_map(|branch| outline.clause_at(branch.line)).for_each(|clause| observed[clause] += 1);
    let mut found = Vec::new();
    for condition in &outline.conditions {
        let Some(index) = outline.clause_at(condition.line) else { continue };
        let clause = &outline.clauses[index];
        if observed[index] > 0 {
            observed[index] -= 1;
            continue;
        }
        let mut own =
            outline.clause_lines(condition.line).rev().filter_map(|line| Some((line, outcome_of(lines, line)?)));
        let Some((line, outcome)) = own.next() else { continue };
        if !clause.may_have_fewer && !clause.is_parallel_loop && !may_be_constant(index) {
            let way = if outcome == Outcome::Missed { Way::NotTaken } else { Way::Unmeasured };
            found.push(Branch { line, ways: vec![way; condition.ways as usize], ..Branch::default() });
        }
    }
    found
}

/// Puts them in the order of their lines, and numbers those of each line from zero.
pub fn number_branches(branches: &mut [Branch]) {
    branches.sort_by_key(|branch| branch.line);
    for of_line in branches.chunk_by_mut(|a, b| a.line == b.line) {
        of_line.iter_mut().zip(0..).for_each(|(branch, index)| branch.index = index);
    }
}
