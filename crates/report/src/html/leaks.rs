//! The leaks of a result, as a page's scripts want them.

use serde::Serialize;
use tapline_core::paths::file_name;
use tapline_model::{Family, HookedModule, Kind, Leaks, Site, SizeCount, Suppressed, process_name};

use super::stacks::{StackData, Stacks};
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

pub fn gather<'a>(leaks: &'a Leaks, runs: usize, stacks: &mut Stacks<'a>) -> LeaksData<'a> {
    let processes = leaks.processes.iter().map(|process| ProcessData {
        id: process_name(process.pid, process.run, runs),
        program: file_name(&process.program),
        command: process.command.join(" "),
        allocations: process.allocations,
        hooks: &process.hooks,
    });
    let site = |site: &'a Site| SiteData {
        kind: site.kind,
        family: site.family,
        process: process_name(site.pid, site.run, runs),
        bytes: site.bytes,
        blocks: site.blocks,
        sizes: &site.sizes,
        truncated: site.truncated,
        stack: stacks.add(&site.stack_id, &site.allocator, &site.frames),
    };
    let (tone, verdict) = verdict(leaks);
    LeaksData {
        verdict,
        tone,
        pause: pause(leaks),
        suspect_kinds: Kind::ALL.into_iter().filter(|&kind| leaks.is_suspect(kind)).collect(),
        families_left_out: leaks.families_left_out(),
        processes: processes.collect(),
        suppressed: &leaks.suppressed,
        sites: leaks.ranked().into_iter().map(site).collect(),
    }
}
