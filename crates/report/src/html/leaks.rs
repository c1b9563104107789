//! The leaks of a result, as a page's scripts want them.

use std::collections::BTreeMap;

use serde::Serialize;
use tapline_core::paths::file_name;
use tapline_model::{Amount, Family, HookedModule, Kind, Leaks, Site, SizeCount, Suppressed, process_name};

use super::stacks::{Budget, StackData, Stacks};
use crate::text::{Tone, pause, verdict};

#[derive(Serialize)]
pub struct LeaksData<'a> {
    verdict: String,
    tone: Tone,
    pause: Option<String>,
    /// The kinds that are marked on the source.
    suspect_kinds: Vec<Kind>,
    families_left_out: Vec<Family>,
    processes: Vec<ProcessData<'a>>,
    suppressed: &'a [Suppressed],
    sites: Vec<SiteData<'a>>,
}

#[derive(Serialize)]
struct ProcessData<'a> {
    id: String,
    program: &'a str,
    command: String,
    allocations: u64,
    hooks: &'a [HookedModule],
}

#[derive(Serialize)]
struct SiteData<'a> {
    kind: Kind,
    family: Family,
    process: String,
    bytes: u64,
    blocks: u64,
    sizes: &'a [SizeCount],
    truncated: bool,
    stack: StackData<'a>,
}

pub fn gather<'a>(leaks: &'a Leaks, runs: usize, stacks: &mut Stacks) -> LeaksData<'a> {
    let processes = leaks.processes.iter().map(|process| ProcessData {
        id: process_name(process.pid, process.run, runs),
        program: file_name(&process.program),
        command: process.command.join(" "),
        allocations: process.allocations,
        hooks: &process.hooks,
    });
    let (tone, verdict) = verdict(leaks);
    LeaksData {
        verdict,
        tone,
        pause: pause(leaks),
        suspect_kinds: Kind::ALL.into_iter().filter(|&kind| leaks.is_suspect(kind)).collect(),
        families_left_out: leaks.families_left_out(),
        processes: processes.collect(),
        suppressed: &leaks.suppressed,
        sites: sites(leaks, runs, stacks),
    }
}

/// The largest sites of each kind. The rest are summed up, so that every total in the page stays right.
fn sites<'a>(leaks: &'a Leaks, runs: usize, stacks: &mut Stacks) -> Vec<SiteData<'a>> {
    let mut budgets: [Budget; Kind::ALL.len()] = Default::default();
    let mut remainders = BTreeMap::<_, (u64, Amount)>::new();
    let mut sites = Vec::new();
    for site in leaks.ranked() {
        let &Site { kind, family, run, pid, bytes, blocks, truncated, ref sizes, .. } = site;
        if stacks.admit(&site.frames, &mut budgets[kind as usize]) {
            let (process, stack) =
                (process_name(pid, run, runs), stacks.add(&site.stack_id, &site.allocator, &site.frames));
            sites.push(SiteData { kind, family, process, bytes, blocks, sizes, truncated, stack });
        } else {
            let (count, held) = remainders.entry((kind, family, run, pid)).or_default();
            *count += 1;
            *held += site.amount();
        }
    }
    for ((kind, family, run, pid), (count, Amount { bytes, blocks })) in remainders {
        let (process, stack) = (process_name(pid, run, runs), stacks.add_remainder(count));
        sites.push(SiteData { kind, family, process, bytes, blocks, sizes: &[], truncated: false, stack });
    }
    sites
}

#[cfg(test)]
mod tests {
    use tapline_model::samples::{frame, site};

    use super::*;

    #[test]
    fn stacks_beyond_the_budget_are_summed_up_and_crowd_out_no_other_kind() {
        let deep = Site { frames: vec![frame("deep", 1); 10_000], ..site("deep", Kind::Lost, 0) };
        let lost = (1..=103).map(|bytes| Site { bytes, ..deep.clone() });
        let leaks = Leaks { sites: lost.chain([site("cache", Kind::Reachable, 7)]).collect(), ..Leaks::default() };
        let listed = sites(&leaks, 1, &mut Stacks::default());
        let last = Vec::from_iter(listed[99..].iter().map(|site| (site.kind, site.bytes, site.blocks)));
        assert_eq!(last, [(Kind::Lost, 4, 1), (Kind::Reachable, 7, 1), (Kind::Lost, 1 + 2 + 3, 3)]);
        assert!(serde_json::json!(listed[101].stack)["own"].is_null(), "the sum is not the user's code");
    }
}
