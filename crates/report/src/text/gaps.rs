//! What tapline could not see, with the subjects of one problem gathered so that they do not flood a report.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tapline_core::{Gap, GapKind};
use tapline_model::{counted, grouped};

use super::{Form, Page, Tone};
use crate::root::Root;

const SUMMARY_GROUPS_PER_KIND: usize = 3;
const SUMMARY_SUBJECTS: usize = 2;

#[derive(Serialize)]
pub struct GapGroup<'a> {
    kind: GapKind,
    subjects: Vec<&'a str>,
    problem: &'a str,
    remedy: Option<&'a str>,
}

pub fn group_gaps<'a>(gaps: &'a [Gap], root: &Root) -> Vec<GapGroup<'a>> {
    let mut groups = BTreeMap::<_, BTreeSet<&str>>::new();
    for gap in gaps {
        let problem = (gap.kind, gap.problem.as_str(), gap.remedy.as_deref());
        groups.entry(problem).or_default().insert(root.shorten(&gap.subject));
    }
    let group =
        |((kind, problem, remedy), subjects)| GapGroup { kind, subjects: Vec::from_iter(subjects), problem, remedy };
    groups.into_iter().map(group).collect()
}

pub fn write(page: &mut Page, gaps: &[Gap]) {
    if gaps.is_empty() {
        return;
    }
    page.paragraph();
    page.line(Tone::Warning, "What tapline could not see");
    // The limit is for each kind, so that a hundred of one never hide the only one of another.
    let limit = page.limit(SUMMARY_GROUPS_PER_KIND);
    for of_kind in group_gaps(gaps, &page.root).chunk_by(|a, b| a.kind == b.kind) {
        of_kind.iter().take(limit).for_each(|group| write_group(page, group));
        let left_out: usize = of_kind.iter().skip(limit).map(|group| group.subjects.len()).sum();
        if left_out > 0 {
            page.line(Tone::Quiet, format!("  ... and {} of this kind", counted(left_out as u64, "more gap")));
        }
    }
}

fn write_group(page: &mut Page, group: &GapGroup) {
    let (named, others) = group.subjects.split_at(group.subjects.len().min(SUMMARY_SUBJECTS));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", grouped(others.len() as u64)) };
    let remedy = group.remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default();
    page.line(Tone::Plain, format!("  {}{more}: {}{remedy}", named.join(", "), group.problem));
    if page.form == Form::Full {
        others.iter().for_each(|subject| page.line(Tone::Plain, format!("    also {subject}")));
    }
}
