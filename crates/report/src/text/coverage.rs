//! Coverage as text: a table of files, and the allocation sites that never ran.

use std::cmp::Reverse;

use super::{Form, Page, Tone};
use crate::model::{CoveredFile, Ratio, Totals, counted, grouped};

const SUMMARY_FILES: usize = 15;
const SUMMARY_SITES: usize = 8;

pub fn write(page: &mut Page, files: &[CoveredFile]) {
    let totals: Totals = files.iter().map(CoveredFile::totals).sum();
    page.paragraph();
    if totals.lines.total == 0 {
        return page.line(Tone::Warning, "No lines were measured");
    }
    let Ratio { covered, total } = totals.lines;
    let scope =
        format!("{} of {} in {}", grouped(covered), counted(total, "line"), counted(files.len() as u64, "file"));
    page.line(Tone::Strong, format!("Covered {}: {scope}", totals.lines));
    write_table(page, files, totals);
    if totals.unmeasured_ways > 0 {
        let ways = counted(totals.unmeasured_ways, "more way");
        page.line(Tone::Quiet, format!("  Branches leave out {ways} that could not be measured"));
    }
    write_allocation_sites(page, files, totals.allocation_sites);
    if page.form == Form::Full {
        files.iter().for_each(|file| write_misses(page, file));
    }
}

fn write_table(page: &mut Page, files: &[CoveredFile], all: Totals) {
    let limit = page.limit(SUMMARY_FILES);
    let mut shown: Vec<_> = files.iter().map(|file| (file, file.totals())).collect();
    if files.len() > limit {
        shown.sort_by_key(|(_, totals)| Reverse(totals.lines.missed()));
        shown.truncate(limit);
    }
    let columns = |totals: Totals| [totals.lines, totals.functions, totals.branches];
    let row = |cells: [String; 3], last: String| {
        let measured = cells.into_iter().zip(columns(all)).filter(|(_, of_all)| of_all.total > 0);
        measured.map(|(cell, _)| cell).chain([last]).collect::<Vec<_>>()
    };
    let cells = |totals| {
        columns(totals).map(|ratio| match ratio.total {
            0 => ratio.to_string(),
            total => format!("{}/{total} {ratio:>6}", ratio.covered),
        })
    };
    let mut rows = vec![(Tone::Quiet, row(["Lines", "Functions", "Branches"].map(String::from), "File".into()))];
    for (file, totals) in shown {
        let note = if file.approximate { " (approximate)" } else { "" };
        rows.push((Tone::Plain, row(cells(totals), format!("{}{note}", page.root.shorten(&file.path)))));
    }
    if files.len() > 1 {
        let note =
            if files.len() > limit { format!(" (above, the {limit} that miss most lines)") } else { String::new() };
        rows.push((Tone::Strong, row(cells(all), format!("all {} files{note}", grouped(files.len() as u64)))));
    }
    page.table(&rows);
}

fn write_allocation_sites(page: &mut Page, files: &[CoveredFile], sites: Ratio) {
    if sites.total == 0 {
        return;
    }
    page.paragraph();
    let ran = format!("{} of {} in your code ran", grouped(sites.covered), counted(sites.total, "allocation site"));
    if sites.missed() == 0 {
        return page.line(Tone::Good, ran);
    }
    page.mixed_line(&[(Tone::Warning, &ran), (Tone::Plain, "; not checked for leaks:")]);
    let limit = page.limit(SUMMARY_SITES);
    let all = files.iter().flat_map(|file| file.allocation_sites.iter().map(move |site| (file, site)));
    for (file, site) in all.filter(|(_, site)| !site.ran).take(limit) {
        page.line(Tone::Plain, format!("  {}: {} never ran", page.place(&file.path, site.line), site.allocator));
    }
    page.left_out(sites.missed() as usize, limit, "site");
}

fn write_misses(page: &mut Page, file: &CoveredFile) {
    let ran = |line: &u32| file.hit.binary_search(line).is_ok();
    let partly: Vec<_> =
        file.ways_by_line().into_iter().filter(|(line, ways)| ran(line) && ways.missed() > 0).collect();
    if file.missed.is_empty() && partly.is_empty() {
        return;
    }
    page.paragraph();
    page.line(Tone::Strong, page.root.shorten(&file.path));
    if !file.missed.is_empty() {
        page.line(Tone::Plain, format!("  missed lines: {}", ranges(&file.missed, &file.hit)));
    }
    if !partly.is_empty() {
        let lines: Vec<_> =
            partly.iter().map(|(line, ways)| format!("{line} ({}/{})", ways.covered, ways.total)).collect();
        page.line(Tone::Plain, format!("  partly taken branches: {}", lines.join(", ")));
    }
    for function in file.functions.iter().filter(|function| !function.hit) {
        page.line(Tone::Plain, format!("  {}: {} never ran", page.place(&file.path, function.line), function.name));
    }
}

/// As `3, 7-12`. A range spans lines without code, but none of the `others`.
pub fn ranges(lines: &[u32], others: &[u32]) -> String {
    let others_before = |line: &u32| others.partition_point(|other| other < line);
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    lines.chunk_by(|a, b| others_before(a) == others_before(b)).map(range).collect::<Vec<_>>().join(", ")
}
