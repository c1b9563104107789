//! Words for what could not be covered.

use std::collections::BTreeSet;
use std::fmt::Display;

use tapline_core::{Gap, GapKind};

use crate::record::Subject;

const BUILD_WITH_DEBUG_INFO: &str = "build with -g (MSVC: /Zi and /DEBUG:FULL) and do not strip, or give the \
    folder of its debug files with --symbol-path";

/// The modules that were loaded but not covered, by path.
#[derive(Default)]
pub struct Skipped {
    pub filtered: BTreeSet<String>,
    pub without_debug_info: BTreeSet<String>,
    /// Shells, `make` and the like, of which nobody expects debug information.
    pub system_programs: BTreeSet<String>,
}

impl Skipped {
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.without_debug_info.iter().map(|path| {
            Gap::new(
                GapKind::NoDebugInfo,
                path,
                "has no debug information for its own code, so its lines are not counted",
            )
            .with_remedy(BUILD_WITH_DEBUG_INFO)
        })
    }

    /// Why no module had a line from a source that counts. `left_out` are the sources that do not.
    pub fn why_no_lines(&self, left_out: &[String]) -> String {
        let own_or_system = [&self.without_debug_info, &self.system_programs];
        let bare = own_or_system.into_iter().find(|paths| !paths.is_empty()).map(some_of);
        let mut reasons = Vec::new();
        if let Some(paths) = bare.filter(|_| left_out.is_empty() || !self.without_debug_info.is_empty()) {
            reasons.push(format!("there is no debug information for {paths}; {BUILD_WITH_DEBUG_INFO}"));
        }
        if !left_out.is_empty() {
            reasons.push(format!(
                "the source filters matched nothing among {}; choose some with --include, and see to --exclude and \
                 any diff",
                some_of(left_out)
            ));
        }
        if !self.filtered.is_empty() {
            let paths = some_of(&self.filtered);
            reasons.push(format!("the module filters left out {paths}; see to --include-module and --exclude-module"));
        }
        if reasons.is_empty() {
            reasons
                .push("no module with line information was loaded; name a system library with --include-module".into());
        }
        format!("no line to cover: {}", reasons.join(". Also, "))
    }
}

pub fn unmeasured_code(module: &str, subject: &Subject) -> impl Iterator<Item = Gap> {
    let gap = |what: &str, is_meant: &dyn Fn(usize) -> bool| {
        let functions = subject.plan.functions.iter().enumerate().filter(|(index, _)| is_meant(*index));
        let names: BTreeSet<&str> = functions.map(|(_, function)| &*function.name).collect();
        (!names.is_empty()).then(|| Gap::new(GapKind::UnmeasuredCode, module, format!("{what} {}", some_of(&names))))
    };
    let changed =
        gap("differs in memory from its file, so no probes were put in", &|at| subject.record.was_refused[at]);
    let unproven = gap("has lines that are left out because they could not be shown to be code, in", &|at| {
        subject.plan.functions[at].is_incomplete
    });
    changed.into_iter().chain(unproven)
}

pub fn optimized(module: &str) -> Gap {
    Gap::new(GapKind::Approximate, module, "is optimized, so its lines and branches are approximate")
        .with_remedy("build with -O0 (MSVC: /Od) for exact figures")
}

pub fn missing_sources(module: &str, paths: &[&str]) -> Gap {
    let problem = format!("has sources that cannot be read, so exclusions in them were not seen: {}", some_of(paths));
    Gap::new(GapKind::Source, module, problem).with_remedy("if they have moved, say where to with --substitute-path")
}

pub fn shortened_source(path: &str) -> Gap {
    Gap::new(GapKind::Source, path, "ends before some of the lines that were built from it, which are left out")
        .with_remedy("rebuild the program")
}

/// The first few, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item: Display, IntoIter: ExactSizeIterator>) -> String {
    const SHOWN: usize = 3;
    let items = items.into_iter();
    let more = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}
