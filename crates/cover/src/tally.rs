//! Turns facts into lines, functions and branches, united over all the code that a source file gave rise to.

use std::collections::BTreeMap;
use std::sync::Arc;

use tapline_binary::Place;
use tapline_report::model::{AllocationSite, Branch, CoveredFile, CoveredFunction, Way};

use crate::plan::{Fact, FunctionPlan};
use crate::record::{State, Subject};
use crate::select::Counts;
use crate::sources::Source;
use crate::{Settings, headings};

/// A line, a template or other function on it, and a position among that function's items on the line. The instances
/// of a template have the same keys, and so are united.
type Key = (u32, Arc<str>, u32);

/// One source file in one module.
pub struct FileTally<'a> {
    pub source: &'a Source,
    is_approximate: bool,
    /// Users of DWARF expect the lines that gcov counts.
    has_headings: bool,
    lines: Vec<(u32, bool)>,
    functions: BTreeMap<(u32, &'a str), bool>,
    branches: BTreeMap<Key, Vec<Way>>,
    allocations: BTreeMap<(Key, &'a str), bool>,
}

/// `files` gives the source for each file of the line table.
pub fn tally<'a>(subject: &'a Subject, files: &'a [Option<Arc<Source>>]) -> Vec<FileTally<'a>> {
    let mut sources: Vec<&Source> = files.iter().flatten().map(|source| &**source).collect();
    sources.sort_by_key(|source| &source.path);
    sources.dedup_by_key(|source| &source.path);
    let slot = |source: &Source| sources.binary_search_by_key(&&source.path, |source| &source.path).ok();
    let mut tallies = Tallies {
        slots: files.iter().map(|file| slot(file.as_ref()?)).collect(),
        files: sources.iter().map(|source| FileTally::new(source, !subject.code.has_funclets())).collect(),
    };
    for (index, function) in subject.plan.functions.iter().enumerate() {
        if subject.record.was_armed[index] {
            tallies.add(function, |fact| subject.record.state(index, fact));
        }
    }
    tallies.files.retain(|file| !file.lines.is_empty());
    tallies.files
}

struct Tallies<'a> {
    slots: Vec<Option<usize>>,
    files: Vec<FileTally<'a>>,
}

impl<'a> Tallies<'a> {
    fn file(&mut self, place: Place) -> Option<&mut FileTally<'a>> {
        Some(&mut self.files[(*self.slots.get(place.file as usize)?)?])
    }

    fn add(&mut self, function: &'a FunctionPlan, state: impl Fn(Fact) -> State) {
        let ran = |fact: Fact| state(fact) == State::Seen;
        for line in function.lines.iter().filter(|line| line.is_required || ran(line.fact)) {
            if let Some(file) = self.file(line.place) {
                file.lines.push((line.place.line, ran(line.fact)));
                file.is_approximate |= function.is_optimized;
            }
        }
        if let Some((place, fact)) = function.start
            && let Some(file) = self.file(place)
        {
            *file.functions.entry((place.line, &function.name)).or_default() |= ran(fact);
        }

        // Optimized functions hold inlined copies of each other's lines.
        let template: Arc<str> =
            if function.is_optimized { "".into() } else { without_arguments(&function.name).into() };
        let keys = || {
            let (template, mut counts) = (template.clone(), rustc_hash::FxHashMap::<Place, u32>::default());
            move |place: Place| {
                (place.line, template.clone(), *counts.entry(place).and_modify(|n| *n += 1).or_default())
            }
        };
        let mut key = keys();
        for branch in &function.branches {
            let Some(file) = self.file(branch.place) else { continue };
            let ways = file.branches.entry(key(branch.place)).or_default();
            ways.resize(ways.len().max(branch.ways.len()), Way::NotTaken);
            for (way, facts) in ways.iter_mut().zip(&branch.ways) {
                *way = facts.iter().map(|&fact| state(fact).into()).fold(*way, Way::max);
            }
        }
        let mut key = keys();
        for site in &function.allocations {
            let Some(file) = self.file(site.place) else { continue };
            *file.allocations.entry((key(site.place), &site.allocator)).or_default() |= ran(site.fact);
        }
    }
}

impl From<State> for Way {
    fn from(state: State) -> Way {
        match state {
            State::Unseen => Way::NotTaken,
            State::Unknown => Way::Unmeasured,
            State::Seen => Way::Taken,
        }
    }
}

impl<'a> FileTally<'a> {
    fn new(source: &'a Source, has_headings: bool) -> FileTally<'a> {
        let (functions, branches, allocations) = Default::default();
        FileTally { source, is_approximate: false, has_headings, lines: Vec::new(), functions, branches, allocations }
    }

    pub fn has_lines_past_the_end(&self, settings: &Settings) -> bool {
        self.lines.iter().any(|line| self.source.counts(line.0, settings).is_none())
    }

    /// A heading goes with its line if that is excluded.
    fn headings(&self, text: &str, is_counted: impl Fn(u32) -> bool) -> Vec<(u32, bool)> {
        let text: Vec<&str> = text.lines().collect();
        let ran = |line: u32| self.lines.binary_search_by_key(&line, |it| it.0).ok().map(|at| self.lines[at].1);
        let starts = self.functions.keys().map(|function| function.0);
        let signatures = starts.filter_map(|start| Some((headings::signature(&text, start)?, start)));
        (headings::labels(&text, |line| ran(line).is_some()).into_iter().chain(signatures))
            .filter(|&(heading, line)| ran(heading).is_none() && is_counted(line))
            .filter_map(|(heading, line)| Some((heading, ran(line)?)))
            .collect()
    }

    /// Leaves out what the source's text and the diffs exclude.
    pub fn finish(mut self, settings: &Settings) -> CoveredFile {
        let counts = |line: u32| self.source.counts(line, settings).unwrap_or(Counts::Nothing);
        let is_counted = |line: u32| counts(line) != Counts::Nothing;
        unite(&mut self.lines);
        if let Some(text) = self.source.text(settings).filter(|_| self.has_headings && !self.is_approximate) {
            self.lines.extend(self.headings(&text.content, is_counted));
            unite(&mut self.lines);
        }
        let lines = |ran: bool| self.lines.iter().filter(|it| it.1 == ran && is_counted(it.0)).map(|it| it.0).collect();

        let functions = self.functions.iter().filter(|((line, _), _)| is_counted(*line));
        let branches = self.branches.into_iter().filter(|(key, _)| counts(key.0) == Counts::LineAndBranches);
        let allocations = self.allocations.iter().filter(|((key, _), _)| is_counted(key.0));
        let (mut branch_index, mut site_index) = (numbering(), numbering());
        CoveredFile {
            path: self.source.path.clone(),
            checksum: self.source.text(settings).map(|text| text.checksum.clone()),
            approximate: self.is_approximate,
            compiler: None,
            optimized_out: Vec::new(),
            hit: lines(true),
            missed: lines(false),
            functions: functions
                .map(|(&(line, name), &hit)| CoveredFunction { name: name.into(), line, hit, ..Default::default() })
                .collect(),
            branches: branches
                .map(|((line, ..), ways)| Branch { line, index: branch_index(line), ways, leads_to: Vec::new() })
                .collect(),
            allocation_sites: allocations
                .map(|(&((line, ..), name), &ran)| AllocationSite {
                    line,
                    index: site_index(line),
                    allocator: name.into(),
                    ran,
                })
                .collect(),
        }
    }
}

/// Leaves each line once, in order, as having run if any of its code did.
fn unite(lines: &mut Vec<(u32, bool)>) {
    lines.sort_by_key(|&(line, ran)| (line, !ran));
    lines.dedup_by_key(|line| line.0);
}

/// Numbers the items of each line from zero, given their lines in order.
fn numbering() -> impl FnMut(u32) -> u32 {
    let mut last: Option<(u32, u32)> = None;
    move |line| last.insert((line, last.filter(|last| last.0 == line).map_or(0, |last| last.1 + 1))).1
}

/// The qualified name alone: no template arguments, parameters or return type.
fn without_arguments(name: &str) -> String {
    let mut depth = 0_u32;
    let mut bare = String::new();
    for character in name.chars() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    bare.split(' ').rfind(|word| !matches!(*word, "" | "const" | "&" | "&&")).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_of_a_template_share_a_name_that_its_lambdas_do_not() {
        assert_eq!(without_arguments("int a::B<std::pair<int, int>>::f<char>(char) const"), "a::B::f");
        assert_eq!(without_arguments("a::B<long>::f<void (*)()>"), "a::B::f");
        assert_ne!(without_arguments("a::B<long>::f()::{lambda(int)#1}::operator()"), "a::B::f");
    }
}
