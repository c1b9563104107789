//! The source files that binaries name: which they are on this machine, whether they count, and what their text says.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use tapline_binary::is_system_source;
use tapline_core::{Gap, GapKind, paths};
use tapline_report::source;

use crate::Settings;
use crate::explain::some_of;
use crate::select::{Counts, SettingError, what_counts};

/// Shared between the threads that read a line table.
#[derive(Default)]
pub struct Sources(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// By the path that a binary recorded.
    verdicts: FxHashMap<String, Option<Arc<Source>>>,
    /// By the key of the true path.
    admitted: BTreeMap<String, Arc<Source>>,
    /// What the filters or the diffs left out, and whether it is the system's.
    left_out: BTreeSet<(bool, String)>,
}

pub struct Source {
    pub path: String,
    /// For each diff that has this file, its name there.
    names_in_diffs: Vec<Option<String>>,
    /// Ascending. `None` without diffs.
    added: Option<Vec<u32>>,
    text: OnceLock<Option<Text>>,
}

pub struct Text {
    pub checksum: String,
    pub content: String,
    lines: Vec<Counts>,
}

impl Sources {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The source that a binary calls `recorded`, if it is to be covered.
    pub fn find(&self, recorded: &str, settings: &Settings) -> Option<Arc<Source>> {
        let mut known = self.known();
        if let Some(verdict) = known.verdicts.get(recorded) {
            return verdict.clone();
        }
        let verdict = match identify(recorded, settings) {
            Ok(source) => {
                let key = paths::key(&source.path).into_owned();
                Some(known.admitted.entry(key).or_insert_with(|| Arc::new(source)).clone())
            }
            Err(left_out) => {
                known.left_out.insert(left_out);
                None
            }
        };
        known.verdicts.insert(recorded.into(), verdict.clone());
        verdict
    }

    /// The user's own come first.
    pub fn left_out(&self) -> Vec<String> {
        self.known().left_out.iter().map(|(_, path)| path.clone()).collect()
    }

    /// The sources that each name in the diff number `index` fits.
    fn by_name_in_diff(&self, index: usize) -> BTreeMap<String, Vec<String>> {
        let mut sources = BTreeMap::<String, Vec<String>>::new();
        for source in self.known().admitted.values() {
            if let Some(name) = &source.names_in_diffs[index] {
                sources.entry(name.clone()).or_default().push(source.path.clone());
            }
        }
        sources
    }

    pub fn ambiguity(&self, settings: &Settings) -> Option<SettingError> {
        settings.diffs.iter().enumerate().find_map(|(index, diff)| {
            let (name, paths) = self.by_name_in_diff(index).into_iter().find(|(_, paths)| paths.len() > 1)?;
            let (origin, paths) = (&diff.origin, some_of(&paths));
            Some(SettingError(format!("{name} in {origin} could be any of {paths}; give the diff's root folder")))
        })
    }

    pub fn diff_gaps(&self, settings: &Settings) -> Vec<Gap> {
        let gap = |(index, diff): (usize, &crate::AddedLines)| {
            let matched = self.by_name_in_diff(index);
            let names: Vec<&str> = diff.files().map(|it| &*it.name).filter(|it| !matched.contains_key(*it)).collect();
            let problem = format!("adds lines to files that are not among the covered sources: {}", some_of(&names));
            (!names.is_empty()).then(|| Gap::new(GapKind::Source, &diff.origin, problem))
        };
        settings.diffs.iter().enumerate().filter_map(gap).collect()
    }
}

pub fn substituted<'a>(recorded: &'a str, settings: &Settings) -> Cow<'a, str> {
    settings
        .substitutions
        .iter()
        .find_map(|substitution| substitution.apply(recorded))
        .map_or(recorded.into(), Cow::from)
}

/// The error is an entry for `left_out`.
fn identify(recorded: &str, settings: &Settings) -> Result<Source, (bool, String)> {
    let given = &*substituted(recorded, settings);
    let is_system = is_system_source(given);
    if is_system && settings.sources.include.is_empty() {
        return Err((true, given.into()));
    }
    let real = dunce::canonicalize(given).ok().and_then(|path| path.into_os_string().into_string().ok());
    let path = real.unwrap_or_else(|| given.into());
    let in_diffs: Vec<_> = settings.diffs.iter().map(|diff| diff.file_for(&path).or(diff.file_for(given))).collect();
    let added = (!in_diffs.is_empty()).then(|| {
        let lines: BTreeSet<u32> = in_diffs.iter().flatten().flat_map(|file| file.lines.iter().copied()).collect();
        Vec::from_iter(lines)
    });
    if !settings.sources.admits(&[given, &path], is_system) || added.as_ref().is_some_and(Vec::is_empty) {
        return Err((is_system, path));
    }
    let names_in_diffs = in_diffs.iter().map(|file| file.map(|file| file.name.clone())).collect();
    Ok(Source { path, names_in_diffs, added, text: OnceLock::new() })
}

impl Source {
    /// It is read when first asked for. `None` if it cannot be.
    pub fn text(&self, settings: &Settings) -> Option<&Text> {
        let read = || {
            let source::Source { text, checksum } = source::Source::read(&self.path, settings.source_encoding).ok()?;
            Some(Text { checksum, lines: what_counts(&text, settings), content: text })
        };
        self.text.get_or_init(read).as_ref()
    }

    /// `None` for a line past the end of the text.
    pub fn counts(&self, line: u32, settings: &Settings) -> Option<Counts> {
        if self.added.as_ref().is_some_and(|added| added.binary_search(&line).is_err()) {
            return Some(Counts::Nothing);
        }
        match self.text(settings) {
            Some(text) => text.lines.get((line as usize).checked_sub(1)?).copied(),
            None => Some(Counts::LineAndBranches),
        }
    }
}
