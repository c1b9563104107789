//! Moving the source paths of results from other machines to where the sources are here.

use std::collections::BTreeMap;

use tapline_core::{GapKind, Substitution, paths};

use crate::Report;

/// Applies the first mapping that fits to each source path, and to the folder of each run.
pub fn map_paths(reports: &mut [Report], mappings: &[Substitution]) {
    if mappings.is_empty() {
        return;
    }
    let map = |path: &str| mappings.iter().find_map(|mapping| mapping.apply(path));

    // A Windows path that moves to Linux still has no reliable case, so it takes that of the same path from there.
    let mut exact = BTreeMap::<String, Vec<String>>::new();
    for_each_path(reports, &mut |path| {
        if !paths::is_windows(path) {
            let mapped = map(path).unwrap_or_else(|| path.clone());
            let spellings = exact.entry(mapped.to_lowercase()).or_default();
            if !spellings.contains(&mapped) {
                spellings.push(mapped);
            }
        }
    });
    for_each_path(reports, &mut |path| {
        let Some(mapped) = map(path) else { return };
        *path = match &exact.entry(mapped.to_lowercase()).or_insert_with(|| vec![mapped.clone()])[..] {
            [only] if paths::is_windows(path) => only.clone(),
            _ => mapped,
        };
    });
}

fn for_each_path(reports: &mut [Report], visit: &mut dyn FnMut(&mut String)) {
    for report in reports {
        report.runs.iter_mut().for_each(|run| visit(&mut run.directory));
        report.gaps.iter_mut().filter(|gap| gap.kind == GapKind::Source).for_each(|gap| visit(&mut gap.subject));
        let modules = report.coverage.iter_mut().flat_map(|coverage| &mut coverage.modules);
        modules.flat_map(|module| &mut module.files).for_each(|file| visit(&mut file.path));

        report.edit_frames(|frame| frame.file.iter_mut().for_each(&mut *visit));
    }
}
