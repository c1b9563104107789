//! The code that a diff adds and the result has no line for, which must not pass for no code at all.

use std::collections::BTreeSet;

use tapline_core::{Gap, GapKind};
use tapline_source::Refusal;

use crate::explain::{self, some_of};
use crate::sources::Source;

/// How the problems start that keep a gate from giving a verdict.
pub const UNJUDGED: &str = "has added lines that cannot be judged";
const UNCOUNTED: &str = "has added lines that no binary shows to have been compiled, so they are not counted";

/// Whether the gap says that a diff may add untested code that is not in the result.
pub fn hides_added_code(gap: &Gap) -> bool {
    gap.problem.starts_with(UNJUDGED)
}

/// Whether the gap says that a diff adds code which this build may have left out.
pub fn leaves_out_added_code(gap: &Gap) -> bool {
    gap.problem.starts_with(UNCOUNTED)
}

/// `listed` are all the lines of the source that the result has, and `known` the result's gaps.
pub fn about(source: &Source, added: &BTreeSet<u32>, listed: &BTreeSet<u32>, known: &[Gap]) -> Vec<Gap> {
    let gap = |problem: String| Gap::new(GapKind::Source, &source.path, problem);
    if [explain::stale_source, explain::shortened_source].iter().any(|gap| known.contains(&gap(&source.path))) {
        return vec![
            gap(format!("{UNJUDGED}, since it has changed since the build")).with_remedy("rebuild the program"),
        ];
    }
    let Some((text, outline)) = source.text().and_then(|text| Some((text, text.outline.as_ref()?))) else {
        return Vec::new();
    };
    let is_bare = |lines| listed.range(lines).next().is_none();
    let (mut unparsed, mut uncounted) = (Vec::new(), Vec::new());
    for &line in added.iter().filter(|&&line| !listed.contains(&line) && source.is_counted(line)) {
        let is_code = outline.has_statement_at(line) && !outline.is_for_another_system(line);
        let Some(index) = outline.function_at(line).filter(|_| is_code) else {
            // A brace without a partner hides its function.
            unparsed.extend((!outline.is_balanced && listed.is_empty() && !outline.is_blank(line)).then_some(line));
            continue;
        };
        let function = &outline.functions[index];
        let is_absent = is_bare(function.lines.clone()) && source.is_counted(function.name_line);
        if outline.arm_at(line).is_some_and(is_bare) || is_absent && function.is_in_macro {
            uncounted.push(line);
        } else if is_absent && *outline.definition(&text.content, index) == Err(Refusal::DoesNotParse) {
            unparsed.push(line);
        }
    }
    let unparsed = (!unparsed.is_empty()).then(|| {
        gap(format!("{UNJUDGED}, since they have no code and do not parse: {}", some_of(&unparsed)))
            .with_remedy("call them from a test, or exclude them")
    });
    let uncounted = (!uncounted.is_empty()).then(|| {
        gap(format!("{UNCOUNTED}: {}", some_of(&uncounted)))
            .with_remedy("if their #if, cfg or macro holds in this build, call them from a test")
    });
    unparsed.into_iter().chain(uncounted).collect()
}
