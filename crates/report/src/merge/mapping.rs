//! Moving the source paths of results from other machines to where the sources are here.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use tapline_core::GapKind;

use crate::model::Report;
use crate::paths;

/// `FROM=TO`: what was in the one folder is in the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathMapping {
    pub from: String,
    pub to: String,
}

impl FromStr for PathMapping {
    type Err = String;

    fn from_str(text: &str) -> Result<PathMapping, String> {
        match text.split_once('=') {
            Some((from, to)) if !from.is_empty() && !to.is_empty() => {
                Ok(PathMapping { from: from.into(), to: to.into() })
            }
            _ => Err(r"write two folders as FROM=TO, such as C:\build\app=/src/app".to_owned()),
        }
    }
}

impl PathMapping {
    pub fn apply(&self, path: &str) -> Option<String> {
        let rest = paths::inside(path, &self.from)?;
        if rest.is_empty() {
            return Some(self.to.clone());
        }
        let slash = if paths::is_windows(&self.to) { "\\" } else { "/" };
        let rest = if paths::is_windows(path) { rest.replace(['/', '\\'], slash) } else { rest.replace('/', slash) };
        Some(format!("{}{slash}{rest}", self.to.trim_end_matches(['/', '\\'])))
    }
}

/// Applies the first mapping that fits to each source path, and to the folder of each run.
pub fn map_paths(reports: &mut [Report], mappings: &[PathMapping]) {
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

        let of_sites = report.leaks.iter_mut().flat_map(|leaks| &mut leaks.sites).map(|site| &mut site.frames);
        for frame in of_sites.chain(report.history.stacks.values_mut().map(|stack| &mut stack.frames)).flatten() {
            Arc::make_mut(frame).file.iter_mut().for_each(&mut *visit);
        }
    }
}
