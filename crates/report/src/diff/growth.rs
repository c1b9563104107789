//! How the memory of each stack changed over a series of results.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use tapline_core::{Gap, GapKind, Pid};
use tapline_model::{Amount, Family, Frame, Kind, Leaks, Report, Site};

#[derive(Debug, Serialize)]
pub struct LeaksDiff {
    /// All that was outstanding in each result.
    pub totals: Vec<Amount>,
    /// Those that changed, by growth in bytes.
    pub stacks: Vec<Growth>,
}

/// One stack, over all kinds and processes.
#[derive(Debug, Serialize)]
pub struct Growth {
    pub stack_id: String,
    /// From the first result to the last; negative if it shrank.
    pub bytes: i128,
    pub blocks: i128,
    pub steady: bool,
    /// What it held in each result.
    pub series: Vec<Amount>,
    /// The worst kind among its blocks, in the last result that has any.
    pub kind: Kind,
    pub family: Family,
    pub allocator: String,
    pub pids: BTreeSet<Pid>,
    pub frames: Vec<Arc<Frame>>,
}

impl LeaksDiff {
    /// `None` unless every result has leaks.
    pub(super) fn of(reports: &[Report], gaps: &mut Vec<Gap>) -> Option<LeaksDiff> {
        let all: Vec<&Leaks> = reports.iter().map(|report| report.leaks.as_ref()).collect::<Option<_>>()?;
        let mut by_stack = BTreeMap::<&str, Vec<(usize, &Site)>>::new();
        for (at, leaks) in all.iter().enumerate() {
            leaks.sites.iter().for_each(|site| by_stack.entry(&site.stack_id).or_default().push((at, site)));
        }
        gaps.extend(rebuilt_modules(all[0], all[all.len() - 1]));

        // A program frees much as it exits, which says nothing against growth while it ran.
        let has_exited = |report: &Report| report.runs.iter().all(|run| run.exit_code.is_some());
        let ends_with_exit = matches!(reports, [.., before, last] if !has_exited(before) && has_exited(last));
        let running = all.len() - usize::from(ends_with_exit);

        let mut stacks: Vec<Growth> =
            by_stack.values().filter_map(|sites| Growth::of(sites, all.len(), running)).collect();
        stacks.sort_by_key(|growth| Reverse((growth.bytes, growth.blocks)));
        let totals = all.iter().map(|leaks| leaks.sites.iter().map(Site::amount).sum()).collect();
        Some(LeaksDiff { totals, stacks })
    }
}

impl Growth {
    /// `sites` come with the position of their result.
    fn of(sites: &[(usize, &Site)], results: usize, running: usize) -> Option<Growth> {
        let mut series = vec![Amount::default(); results];
        sites.iter().for_each(|&(at, site)| series[at] += site.amount());
        let (bytes, blocks) = change(&series);
        let sizes: Vec<u64> = series.iter().map(|amount| amount.bytes).collect();
        let steady = is_steady(&sizes) || is_steady(&sizes[..running]);
        let &(_, latest) = sites.iter().max_by_key(|(at, site)| (at, Reverse(site.kind)))?;
        (bytes != 0 || blocks != 0 || steady).then(|| Growth {
            stack_id: latest.stack_id.clone(),
            bytes,
            blocks,
            steady,
            series,
            kind: latest.kind,
            family: latest.family,
            allocator: latest.allocator.clone(),
            pids: sites.iter().map(|(_, site)| site.pid).collect(),
            frames: latest.frames.clone(),
        })
    }
}

/// The bytes and the blocks gained from the first to the last.
pub(super) fn change(series: &[Amount]) -> (i128, i128) {
    let (old, new) = (series[0], series[series.len() - 1]);
    (i128::from(new.bytes) - i128::from(old.bytes), i128::from(new.blocks) - i128::from(old.blocks))
}

/// Whether a series looks like a leak rather than like a cache that fills up or a load that comes and goes.
pub(crate) fn is_steady(bytes: &[u64]) -> bool {
    bytes.len() >= 3 && (floor_rises(bytes) || climbs(bytes))
}

/// The lowest value rises from each quarter to the next. Noise alone does that in one series of 24, so after the first
/// quarter, in which a program warms up, it must also rise by more than the series ever falls.
fn floor_rises(bytes: &[u64]) -> bool {
    let parts = bytes.len().min(4);
    let bound = |part: usize| (part * bytes.len()).div_ceil(parts);
    let floors: Vec<u64> =
        (0..parts).filter_map(|part| bytes[bound(part)..bound(part + 1)].iter().copied().min()).collect();
    let greatest_fall = bytes.windows(2).map(|step| step[0].saturating_sub(step[1])).max().unwrap_or(0);
    floors.is_sorted_by(|a, b| a < b) && floors[parts - 1] - floors[1] > greatest_fall
}

/// It never falls, and rises in most steps and in one of the last two: for a series too short to have fair quarters.
fn climbs(bytes: &[u64]) -> bool {
    let rises: Vec<bool> = bytes.windows(2).map(|step| step[1] > step[0]).collect();
    let mostly_rises = rises.iter().filter(|&&rose| rose).count() * 2 > rises.len();
    bytes.is_sorted() && mostly_rises && rises[rises.len() - 2..].contains(&true)
}

/// Stack ids come from code offsets, so a rebuild makes every stack through a module look new.
fn rebuilt_modules(old: &Leaks, new: &Leaks) -> Vec<Gap> {
    let mut builds = BTreeMap::<&str, BTreeSet<&str>>::new();
    old.modules.iter().for_each(|module| _ = builds.entry(&module.path).or_default().insert(&module.build_id));
    let rebuilt = new
        .modules
        .iter()
        .filter(|module| builds.get(&*module.path).is_some_and(|ids| !ids.contains(&*module.build_id)));
    let problem = "was rebuilt between the results, so a stack through it may show as both gone and new";
    rebuilt
        .map(|module| Gap::new(GapKind::Other, &module.path, problem).with_remedy("compare runs of one build"))
        .collect()
}
