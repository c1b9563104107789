//! What the programmer wrote at the places of one line table.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tapline_binary::Place;
use tapline_source::{Macros, Outline};

use crate::select::Counts;
use crate::sources::Source;

#[derive(Default)]
pub struct Written {
    /// For each file of the line table.
    pub files: Vec<Arc<Source>>,
    /// The paths of those that have changed since the build. Their text says nothing of the code.
    pub stale: FxHashSet<String>,
    /// What the module's sources define.
    pub macros: FxHashSet<String>,
    /// For each file, whether its outline may be used.
    pub is_current: Vec<bool>,
    /// Whether conditions are to be measured.
    pub counts_branches: bool,
}

impl Written {
    pub fn outline(&self, file: u32) -> Option<&Outline> {
        let source = self.files.get(file as usize).filter(|_| self.is_current[file as usize])?;
        source.text()?.outline.as_ref()
    }

    /// By a marker or a pattern.
    pub fn is_excluded(&self, place: Place) -> bool {
        self.files.get(place.file as usize).is_some_and(|source| source.counts(place.line) == Some(Counts::Nothing))
    }

    /// The names in a clause that may be macros, each with its line. `is_function` tells whether the clause's code calls
    /// a function of that name.
    pub fn macros_in(&self, file: u32, clause: usize, is_function: &dyn Fn(&str) -> bool) -> Vec<(Macros, u32)> {
        let Some((outline, text)) = self.outline(file).zip(self.files[file as usize].text()) else { return Vec::new() };
        outline.macros_in(&text.content, clause, &|name| self.macros.contains(name), is_function)
    }

    /// Whether a macro with arguments may have dropped some of the clause's conditions.
    pub fn calls_macro(&self, file: u32, clause: usize) -> bool {
        self.macros_in(file, clause, &|_| false).iter().any(|found| found.0 == Macros::Called)
    }
}
