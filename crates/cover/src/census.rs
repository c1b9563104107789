//! Which lines of each source have code in any binary, and so which functions have none.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use tapline_binary::{Binary, FunctionLines, LineTable, Place};
use tapline_core::Gap;
use tapline_model::{Branch, CoveredFile, CoveredFunction, Way};
use tapline_source::{Outline, Refusal};

use crate::explain;
use crate::select::exclude;
use crate::sources::{Source, Text};
use crate::tally::number_branches;
use crate::written::Written;

/// A corrupt line table may name any line, and no source that can be read has more.
const LAST_LINE: u32 = 1 << 24;

#[derive(Clone, Default)]
pub struct Census {
    /// By the source's path.
    files: BTreeMap<String, FileCensus>,
    binaries: Vec<(Arc<Binary>, OnceLock<Vec<String>>)>,
}

#[derive(Clone)]
struct FileCensus {
    source: Arc<Source>,
    /// The first that it was compiled into, under which its absent functions are listed.
    module: String,
    is_stale: bool,
    /// Ascending.
    with_code: Vec<u32>,
    /// By the line that names each.
    unlinked: BTreeMap<u32, FunctionLines>,
}

/// The functions of one source that are in no binary that ran.
pub struct Absent {
    pub module: String,
    pub file: CoveredFile,
    pub gap: Option<Gap>,
}

impl Census {
    /// Takes the table's unlinked functions.
    pub fn add_table(&mut self, binary: &Arc<Binary>, table: &mut LineTable, written: &Written) {
        let mut has_code = vec![Vec::new(); table.files.len()];
        let mut mark = |Place { file, line }| {
            let lines: &mut Vec<bool> = &mut has_code[file as usize];
            if line < LAST_LINE {
                lines.resize(lines.len().max(line as usize + 1), false);
                lines[line as usize] = true;
            }
        };
        // The compiler's own functions borrow lines, such as the last of the file.
        for function in &table.functions {
            let outline = |place: &Place| written.outline(place.file);
            let is_own = |place: &Place| {
                !function.is_artificial || outline(place).is_none_or(|outline| outline.has_statement_at(place.line))
            };
            function
                .rows
                .iter()
                .filter_map(|row| row.place)
                .chain(function.declared)
                .filter(is_own)
                .for_each(&mut mark);
            let calls = function.inlined.iter();
            calls.flat_map(|call| [call.site, call.callee.as_ref().map(|it| it.1)]).flatten().for_each(&mut mark);
        }
        for FunctionLines { declared, lines, .. } in table.folded.iter().flat_map(|function| &function.folded) {
            lines.iter().chain([&declared.line]).for_each(|&line| mark(Place { line, ..*declared }));
        }
        let module = binary.path().to_string_lossy();
        for (source, more) in written.files.iter().zip(has_code) {
            let lines = &mut self.add_source(&module, source, written).with_code;
            lines.extend((0..).zip(more).filter_map(|(line, has_code)| has_code.then_some(line)));
            lines.sort();
            lines.dedup();
        }
        for function in table.unlinked.drain(..) {
            let file = self.add_source(&module, &written.files[function.declared.file as usize], written);
            file.unlinked.entry(function.declared.line).or_insert(function);
        }
        self.binaries.push((binary.clone(), OnceLock::new()));
    }

    /// A source that was compiled into the module, perhaps to no code at all.
    pub fn note(&mut self, module: &str, source: &Arc<Source>, written: &Written) {
        self.add_source(module, source, written);
    }

    fn add_source(&mut self, module: &str, source: &Arc<Source>, written: &Written) -> &mut FileCensus {
        let file = self.files.entry(source.path.clone()).or_insert_with(|| FileCensus {
            source: source.clone(),
            module: module.into(),
            is_stale: false,
            with_code: Vec::new(),
            unlinked: BTreeMap::new(),
        });
        file.is_stale |= written.stale.contains(&source.path);
        file
    }

    /// Whether any of the lines was compiled, even if it was not linked.
    pub fn was_compiled(&self, source: &Source, lines: RangeInclusive<u32>) -> bool {
        self.files.get(&source.path).is_some_and(|file| file.was_compiled(lines))
    }

    pub fn absent(&self) -> Vec<Absent> {
        // Of a function that was folded into another, a PDB or an optimizer may keep nothing but the name.
        let is_alias = |name: &str| {
            let name = name.split('(').next().unwrap_or(name);
            self.binaries
                .iter()
                .any(|(binary, aliases)| aliases.get_or_init(|| binary.aliases()).iter().any(|it| it == name))
        };
        let files = self.files.par_iter().map(|(_, file)| file.absent(&is_alias));
        files.filter(|absent| !absent.file.missed.is_empty() || absent.gap.is_some()).collect()
    }
}

impl FileCensus {
    fn has_code(&self, lines: RangeInclusive<u32>) -> bool {
        let next = self.with_code.get(self.with_code.partition_point(|line| line < lines.start()));
        next.is_some_and(|line| line <= lines.end())
    }

    fn was_compiled(&self, lines: RangeInclusive<u32>) -> bool {
        self.has_code(lines.clone()) || !lines.is_empty() && self.unlinked.range(lines).next().is_some()
    }

    fn absent(&self, is_alias: &(dyn Fn(&str) -> bool + Sync)) -> Absent {
        let text = self.source.text();
        let outline = text.and_then(|text| text.outline.as_ref()).filter(|_| !self.is_stale);
        let mut found = Found { outline, functions: Vec::new(), lines: BTreeSet::new(), unparsed: Vec::new() };
        // A function may be discarded in one place and kept in another.
        for function in self.unlinked.values().filter(|it| !self.has_code(it.declared.line..=it.declared.line)) {
            let line = function.declared.line;
            let extent = outline.and_then(|outline| Some(&outline.functions[outline.function_named_at(line)?].lines));
            let last = extent.map_or(function.lines.last().map_or(line, |last| line.max(*last)), |lines| *lines.end());
            let is_own = |&it: &u32| (line..=last).contains(&it) && !self.has_code(it..=it);
            let is_code = |&it: &u32| outline.is_none_or(|outline| !outline.only_joins_blocks(it));
            found.add(
                function.name.clone(),
                line..=last,
                function.lines.iter().copied().filter(is_own).filter(is_code),
            );
        }
        if let Some((text, outline)) = text.zip(outline) {
            self.add_uncompiled(text, outline, is_alias, &mut found);
        }
        let gap = (!found.unparsed.is_empty()).then(|| explain::unparsed_functions(&self.source.path, &found.unparsed));
        Absent { module: self.module.clone(), file: found.into_file(&self.source), gap }
    }

    /// The functions for which the compiler made no code, since nothing uses them.
    fn add_uncompiled(&self, text: &Text, outline: &Outline, is_alias: &dyn Fn(&str) -> bool, found: &mut Found) {
        let is_compiled = |line: u32| outline.arm_at(line).is_none_or(|arm| self.was_compiled(arm));
        for (index, function) in outline.functions.iter().enumerate() {
            let last = *function.lines.end();
            // A lambda shares its first and its last line with the statement that it is in.
            let own = if function.is_anonymous { function.body_line + 1..=last - 1 } else { function.name_line..=last };
            let is_counted = [function.name_line, function.body_line].iter().all(|&line| self.source.is_counted(line));
            if self.was_compiled(own.clone()) || !is_compiled(function.name_line) || !is_counted {
                continue;
            }
            let statements = outline.statements_in(own).iter().filter(|it| it.kind.has_code() && is_compiled(it.line));
            let mut lines = Vec::from_iter(statements.map(|statement| statement.line));
            if function.is_anonymous {
                // What is around it may be dead, as under an `if constexpr`.
                let around = outline.statements_in(0..=function.body_line).last().map(|it| it.block.clone());
                let is_dead = around
                    .filter(|_| function.parent.is_some())
                    .is_some_and(|block| !self.was_compiled(block.start() + 1..=block.end() - 1));
                let is_async_body =
                    function.parent.is_some_and(|it| outline.functions[it].body_line == function.body_line);
                let is_known = self.unlinked.contains_key(&function.name_line);
                if lines.is_empty() || is_known || is_dead && !is_async_body && !found.lines.contains(&lines[0]) {
                    continue;
                }
            } else {
                lines.push(last);
            }
            match outline.definition(&text.content, index) {
                Ok(definition) if is_alias(&definition.name) => {}
                Ok(definition) => found.add(definition.name.clone(), definition.line..=last, lines),
                Err(Refusal::DoesNotParse) => found.unparsed.push(function.name_line),
                Err(Refusal::NotForRunning) => {}
            }
        }
        found.lines.retain(|&line| !self.has_code(line..=line));
    }
}

struct Found<'a> {
    outline: Option<&'a Outline>,
    functions: Vec<CoveredFunction>,
    lines: BTreeSet<u32>,
    /// The lines of functions that have no code, but might not be functions.
    unparsed: Vec<u32>,
}

impl Found<'_> {
    fn add(&mut self, name: String, extent: RangeInclusive<u32>, lines: impl IntoIterator<Item = u32>) {
        let (line, end_line) = (*extent.start(), Some(*extent.end()));
        self.functions.push(CoveredFunction { name, line, end_line, hit: false, no_code: true });
        self.lines.extend(lines.into_iter().chain([line]));
    }

    fn into_file(mut self, source: &Source) -> CoveredFile {
        let mut file = CoveredFile { path: source.path.clone(), ..CoveredFile::default() };
        if let Some((text, outline)) = source.text().zip(self.outline).filter(|_| !self.lines.is_empty()) {
            let found = text.labels.heading(|line| self.lines.contains(&line));
            self.lines.extend(found.into_iter().map(|(label, _)| label));
            for condition in &outline.conditions {
                let line = outline.clause_lines(condition.line).rev().find(|line| self.lines.contains(line));
                let ways = vec![Way::NotTaken; condition.ways as usize];
                file.branches.extend(line.map(|line| Branch { line, ways, ..Branch::default() }));
            }
            number_branches(&mut file.branches);
        }
        file.checksum = source.text().map(|text| text.checksum.clone());
        (file.missed, file.functions) = (self.lines.into_iter().collect(), self.functions);
        exclude(&mut file, |line| source.counts(line));
        file
    }
}

/// The functions of a source that is in no binary at all.
pub fn of_unbuilt(module: &str, source: &Arc<Source>) -> Vec<Absent> {
    let mut census = Census::default();
    census.note(module, source, &Written::default());
    census.absent()
}
