//! What to measure.

use std::sync::Arc;

use tapline_core::Substitution;
use tapline_core::text::Encoding;
use tapline_source::System;

use crate::select::{AddedLines, Filter, LinePattern, Pattern};

/// Given the linker's name for a function, the name to show if a call to it is an allocation site.
pub type AllocatorNamer = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

#[derive(Clone)]
pub struct Settings {
    /// With nothing to include, every source but the system's and the toolchain's.
    pub sources: Filter,
    /// With nothing to include, every module but the system's libraries.
    pub modules: Filter,
    /// Programs, libraries, archives and object files that count even if they never ran.
    pub objects: Vec<Pattern>,
    /// Whether sources are read for the functions and statements that are in no binary.
    pub counts_absent_code: bool,
    /// What the sources were compiled for, if that is one system.
    pub system: Option<System>,
    /// The first that fits is applied, before `sources`.
    pub substitutions: Vec<Substitution>,
    /// Whether `LCOV_EXCL_LINE` and its kin are obeyed.
    pub exclusion_markers: bool,
    pub excluded_lines: Vec<LinePattern>,
    /// If there are any, only the lines that they add count.
    pub diffs: Vec<AddedLines>,
    /// For sources without a byte order mark. UTF-8 if `None`.
    pub source_encoding: Option<&'static Encoding>,
    pub branches: bool,
    /// `None` if allocation sites are not wanted.
    pub allocation_site_name: Option<AllocatorNamer>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            sources: Filter::default(),
            modules: Filter::default(),
            objects: Vec::new(),
            counts_absent_code: true,
            system: System::named(std::env::consts::OS),
            substitutions: Vec::new(),
            exclusion_markers: true,
            excluded_lines: Vec::new(),
            diffs: Vec::new(),
            source_encoding: None,
            branches: true,
            allocation_site_name: None,
        }
    }
}
