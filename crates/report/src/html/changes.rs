//! Change over time, as a page's scripts want it: the history of a run, and diffs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tapline_core::paths;
use tapline_model::{Amount, Growth, Kind, LastPoint, Moment, Ratio, Report, Run, Totals};

use super::files::Files;
use super::stacks::{Budget, StackData, Stacks};
use crate::diff::{CoverageDiff, FileDiff, LeaksDiff, StackDiff};

/// The snapshots of one run.
#[derive(Serialize)]
pub struct Timeline<'a> {
    run: usize,
    times_ms: Vec<u64>,
    totals: Vec<u64>,
    stacks: Vec<Series<'a>>,
}

#[derive(Serialize)]
struct Series<'a> {
    /// `None` where the stack was too small to be kept.
    bytes: Vec<Option<u64>>,
    bytes_gained: i128,
    steady: bool,
    stack: StackData<'a>,
}

#[derive(Serialize)]
pub struct GrowthData<'a> {
    /// `None` unless the results are of one run.
    times_ms: Option<Vec<u64>>,
    totals: &'a [Amount],
    stacks: Vec<GrowthRow<'a>>,
}

#[derive(Serialize)]
struct GrowthRow<'a> {
    bytes: Vec<u64>,
    bytes_gained: i128,
    blocks_gained: i128,
    steady: bool,
    kind: Kind,
    stack: StackData<'a>,
}

#[derive(Serialize)]
pub struct CoverageChange<'a> {
    old: Totals,
    new: Totals,
    files: Vec<FileChange<'a>>,
}

#[derive(Serialize)]
struct FileChange<'a> {
    file: usize,
    old: Ratio,
    new: Ratio,
    gained: &'a [u32],
    lost: &'a [u32],
    edited: bool,
}

pub fn timelines<'a>(report: &'a Report, stacks: &mut Stacks) -> Vec<Timeline<'a>> {
    let of_runs = report.history.moments.chunk_by(|a, b| a.run == b.run).filter(|moments| moments.len() > 1);
    of_runs.map(|moments| timeline(report, moments, stacks)).collect()
}

fn timeline<'a>(report: &'a Report, moments: &'a [Moment], stacks: &mut Stacks) -> Timeline<'a> {
    let run = moments[0].run;
    let has_exited = report.runs.get(run).is_some_and(|run| run.exit_code.is_some());
    let ids: BTreeSet<&String> = moments.iter().flat_map(|moment| moment.stacks.keys()).collect();
    let unlisted: Vec<Option<Amount>> = moments.iter().map(Moment::held_by_unlisted).collect();
    let series = |id: &'a String| {
        let held = moments.iter().zip(&unlisted).map(|(moment, unlisted)| moment.stacks.get(id).or(unlisted.as_ref()));
        let held: Vec<Option<Amount>> = held.map(Option::<&Amount>::copied).collect();
        // Moments at which the stack was too small to be kept are left out, and the exit may be one of them.
        let last_point =
            if has_exited && held[held.len() - 1].is_some() { LastPoint::Exit } else { LastPoint::Ordinary };
        let growth = Growth::of(&Vec::from_iter(held.iter().flatten().copied()), last_point);
        let bytes = held.iter().map(|amount| amount.map(|amount| amount.bytes)).collect();
        let stack = report.history.stacks.get(id)?;
        Some(Series {
            bytes,
            bytes_gained: growth.bytes_before_exit(),
            steady: growth.steady,
            stack: stacks.add(id, &stack.allocator, &stack.frames),
        })
    };
    Timeline {
        run,
        times_ms: moments.iter().map(|moment| moment.elapsed_ms).collect(),
        totals: moments.iter().map(|moment| moment.total.bytes).collect(),
        stacks: ids.into_iter().filter_map(series).collect(),
    }
}

pub fn growth<'a>(leaks: &'a LeaksDiff, results: &[Vec<Run>], stacks: &mut Stacks) -> GrowthData<'a> {
    let time = |runs: &Vec<Run>| match (&runs[..], &results[0][..]) {
        ([run], [first]) if run.identity() == first.identity() => Some(run.elapsed_ms),
        _ => None,
    };
    let mut listed: Vec<&StackDiff> = leaks.stacks.iter().collect();
    listed.sort_by_key(|stack| Reverse((stack.growth.steady, stack.growth.bytes.abs())));
    let mut budget = Budget::default();
    listed.retain(|stack| stacks.admit(&stack.frames, &mut budget));
    let row = |stack: &'a StackDiff| GrowthRow {
        bytes: stack.series.iter().map(|held| held.bytes).collect(),
        bytes_gained: stack.growth.bytes,
        blocks_gained: stack.growth.blocks,
        steady: stack.growth.steady,
        kind: stack.kind,
        stack: stacks.add(&stack.stack_id, &stack.allocator, &stack.frames),
    };
    let times_ms =
        results.iter().map(time).collect::<Option<Vec<_>>>().filter(|times| times.is_sorted_by(|a, b| a < b));
    GrowthData { times_ms, totals: &leaks.totals, stacks: listed.into_iter().map(row).collect() }
}

pub fn coverage<'a>(change: &'a CoverageDiff, newest: &Report, files: &mut Files) -> CoverageChange<'a> {
    let covered = newest.coverage.iter().flat_map(|coverage| coverage.files());
    let mut covered: BTreeMap<_, _> = covered.map(|file| (paths::key(&file.path).into_owned(), file)).collect();
    let row = |FileDiff { path, old, new, gained, lost, edited, .. }: &'a FileDiff| {
        let file = match covered.remove(&*paths::key(path)) {
            Some(file) => files.add_covered(file),
            None => files.add(path),
        };
        FileChange { file, old: *old, new: *new, gained, lost, edited: *edited }
    };
    CoverageChange { old: change.old, new: change.new, files: change.files.iter().map(row).collect() }
}
