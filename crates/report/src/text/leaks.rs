//! Leaks as text: the largest sites, the verdict, and what it rests on.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tapline_core::Pid;
use tapline_core::paths::file_name;
use tapline_model::{Amount, Kind, Leaks, Run, Site, counted, grouped, process_name};

use super::{Form, Page, Tone, stack};

const SUMMARY_SITES: usize = 5;
const SUMMARY_ROWS: usize = 8;

pub fn write(page: &mut Page, leaks: &Leaks, runs: &[Run]) {
    // In a program that still runs, what is reachable may well be the leak.
    let shows_reachable = page.form == Form::Full || runs.iter().any(|run| run.exit_code.is_none());
    let mut sites = leaks.ranked();
    sites.retain(|site| shows_reachable || leaks.is_suspect(site.kind));
    let limit = page.limit(SUMMARY_SITES);
    for site in sites.iter().take(limit) {
        write_site(page, site, leaks, runs.len());
    }
    page.paragraph();
    page.left_out(sites.len(), limit, "stack");

    page.paragraph();
    let (tone, verdict) = verdict(leaks);
    page.line(tone, verdict);
    write_kinds(page, leaks);
    write_processes(page, leaks, runs.len());
    write_ended(page, leaks);
    write_suppressed(page, leaks);
    pause(leaks).into_iter().for_each(|pause| page.line(Tone::Quiet, format!("  {pause}")));
    let left_out: Vec<_> = leaks.families_left_out().iter().map(|family| family.name()).collect();
    if !left_out.is_empty() {
        page.line(
            Tone::Quiet,
            format!("  Allocators left out: {} (--allocators all tracks them)", left_out.join(", ")),
        );
    }
}

/// One sentence. It claims "no leaks" only together with how many allocations that rests on.
pub fn verdict(leaks: &Leaks) -> (Tone, String) {
    let leaked: Amount = leaks.sites.iter().filter(|site| site.kind.is_leak()).map(Site::amount).sum();
    let seen = format!("{} seen", counted(leaks.allocations(), "allocation"));
    let doubts = [Kind::Possible, Kind::Reachable].into_iter().filter(|&kind| leaks.is_suspect(kind));
    let doubt = doubts.map(|kind| (kind, leaks.of_kind(kind))).find(|(_, amount)| amount.blocks > 0);
    let unscanned = leaks.processes.iter().filter(|process| process.unscanned).count() as u64;
    match (leaked.blocks, leaks.allocations(), doubt) {
        (0, _, None) if unscanned > 0 => {
            (Tone::Warning, format!("No leaks were found, but {} could not be scanned", counted(unscanned, "process")))
        }
        (0, 0, _) if leaks.sites.is_empty() => {
            (Tone::Warning, "No allocations were seen, so nothing was checked".into())
        }
        (0, 0, _) => (Tone::Warning, format!("{} outstanding", leaks.sites.iter().map(Site::amount).sum::<Amount>())),
        (0, _, None) => (Tone::Good, format!("No leaks in {seen}")),
        (0, _, Some((kind, amount))) => {
            let tone = if leaks.failing().blocks > 0 { Tone::Bad } else { Tone::Warning };
            (tone, format!("{amount} {}, of {seen}", kind.phrase()))
        }
        (_, 0, _) => (Tone::Bad, format!("Leaked {leaked}")),
        _ => (Tone::Bad, format!("Leaked {leaked}, of {seen}")),
    }
}

/// `None` if the result does not say for how long its processes were paused.
pub fn pause(leaks: &Leaks) -> Option<String> {
    let longest = leaks.longest_pause_ms();
    (longest > 0).then(|| format!("Paused for at most {} ms", grouped(longest)))
}

fn write_site(page: &mut Page, site: &Site, leaks: &Leaks, runs: usize) {
    let tone = match site.kind {
        Kind::Lost | Kind::Indirect => Tone::Bad,
        Kind::Possible => Tone::Warning,
        Kind::Reachable => Tone::Strong,
    };
    let allocator = if site.allocator.is_empty() { site.family.name() } else { &site.allocator };
    let process = process_name(site.pid, site.run, runs);
    let process = if leaks.processes.len() > 1 { format!(", in process {process}") } else { String::new() };
    page.paragraph();
    let what = format!("{} {}", site.amount(), site.kind.phrase());
    page.mixed_line(&[(tone, &what), (Tone::Plain, &format!(", from {allocator}{process}"))]);
    stack::write(page, &site.frames);
    if page.form == Form::Full {
        if site.truncated {
            page.line(Tone::Quiet, "    ... cut at the depth limit");
        }
        let sizes: Vec<_> = site.sizes.iter().map(|each| format!("{} x {}", each.blocks, each.size)).collect();
        let sizes = if sizes.is_empty() { String::new() } else { format!("; blocks x bytes: {}", sizes.join(", ")) };
        page.line(Tone::Quiet, format!("    stack {}; family {}{sizes}", site.stack_id, site.family));
    }
}

fn write_kinds(page: &mut Page, leaks: &Leaks) {
    let amounts = Kind::ALL.map(|kind| (kind, leaks.of_kind(kind)));
    let shown = amounts.iter().filter(|(_, amount)| amount.blocks > 0 || page.form == Form::Full);
    let row = |&(kind, amount): &(Kind, Amount)| {
        (Tone::Plain, vec![counted(amount.bytes, "byte"), counted(amount.blocks, "block"), kind.phrase().to_owned()])
    };
    let rows: Vec<_> = shown.map(row).collect();
    page.table(&rows);
}

fn write_processes(page: &mut Page, leaks: &Leaks, runs: usize) {
    if leaks.processes.len() < 2 {
        return;
    }
    // A process that replaced its program is listed once for each, but its sites name only the process.
    #[derive(Default)]
    struct Tally<'a> {
        programs: Vec<&'a str>,
        allocations: u64,
        held: [Amount; Kind::ALL.len()],
    }
    let mut processes = BTreeMap::<(usize, Pid), Tally>::new();
    for process in &leaks.processes {
        let tally = processes.entry((process.run, process.pid)).or_default();
        tally.programs.push(file_name(&process.program));
        tally.allocations = tally.allocations.saturating_add(process.allocations);
    }
    for site in &leaks.sites {
        processes.entry((site.run, site.pid)).or_default().held[site.kind as usize] += site.amount();
    }
    let mut ranked: Vec<_> = processes.into_iter().collect();
    ranked.sort_by_key(|(_, tally)| Reverse(tally.held));

    let limit = page.limit(SUMMARY_ROWS);
    let heading = ["Process", "Allocations", "Bytes lost", "indirect", "possible", "reachable", "Program"];
    let mut rows = vec![(Tone::Quiet, heading.map(String::from).into())];
    for &((run, pid), ref tally) in ranked.iter().take(limit) {
        let counts = [tally.allocations].into_iter().chain(tally.held.map(|amount| amount.bytes)).map(grouped);
        rows.push((
            Tone::Plain,
            [process_name(pid, run, runs)].into_iter().chain(counts).chain([tally.programs.join(", ")]).collect(),
        ));
    }
    page.table(&rows);
    page.left_out(ranked.len(), limit, "process");
}

fn write_ended(page: &mut Page, leaks: &Leaks) {
    let left = || leaks.processes.iter().filter_map(|process| process.left);
    // A process that replaced its program is listed once for each.
    let ended = leaks.processes.iter().filter(|process| process.left.is_some());
    let count = ended.map(|process| (process.run, process.pid)).collect::<BTreeSet<_>>().len() as u64;
    if count > 0 {
        let (processes, held) = (counted(count, "process"), left().sum::<Amount>());
        page.line(Tone::Quiet, format!("  {processes} ended with {held} still reachable, not counted above"));
    }
}

fn write_suppressed(page: &mut Page, leaks: &Leaks) {
    let mut hidden = BTreeMap::<(&str, Option<&str>), Amount>::new();
    for each in &leaks.suppressed {
        *hidden.entry((&each.name, each.source.as_deref())).or_default() +=
            Amount { bytes: each.bytes, blocks: each.blocks };
    }
    let mut ranked: Vec<_> = hidden.into_iter().collect();
    ranked.retain(|((_, source), amount)| amount.blocks > 0 || source.is_some());
    ranked.sort_by_key(|&(_, amount)| Reverse(amount));
    let limit = page.limit(SUMMARY_ROWS);
    for ((name, source), amount) in ranked.iter().take(limit) {
        let source = source.map_or("built in", |source| page.root.shorten(source));
        page.line(Tone::Quiet, format!("  Suppressed {amount}: {name} ({source})"));
    }
    page.left_out(ranked.len(), limit, "suppression");
}
