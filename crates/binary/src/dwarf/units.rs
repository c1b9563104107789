//! The compilation units of one `.debug_info` section. One that is unreadable loses only itself.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use gimli::{DebugInfoOffset, Reader as _, Section};

use super::entries::Entries;
use super::lines::Sequences;
use super::{REBUILD, Reader, Unreadable, lines};
use crate::budget::Budget;
use crate::gaps::Gaps;
use crate::image::Layout;
use crate::line_table::Lines;
use crate::module::Module;
use crate::ranges::RangeMap;

/// How often, on average, a file's units may use each byte of its line programs and range lists. Units and entries can
/// share these, so a small corrupt file could otherwise fill the memory.
const MOST_USES: u64 = 8;

pub struct Units {
    pub sections: Arc<gimli::Dwarf<Reader>>,
    budget: Arc<Budget>,
    /// By offset.
    units: Vec<(usize, OnceLock<Option<Box<Unit>>>)>,
}

pub struct Unit {
    sections: Arc<gimli::Dwarf<Reader>>,
    unit: gimli::Unit<Reader>,
    /// Shared by the units of a file.
    pub budget: Arc<Budget>,
    /// Whether the budget has covered the line program, which may be read more than once.
    has_paid_for_lines: OnceLock<bool>,
    lines: OnceLock<Lines>,
    entries: OnceLock<Entries>,
    /// If this is a skeleton, its other half from a `.dwo` or `.dwp` file.
    pub split: OnceLock<Option<Box<Unit>>>,
}

impl Units {
    pub fn new(sections: gimli::Dwarf<Reader>, gaps: &Gaps) -> Units {
        let info = *sections.debug_info.reader();
        let end_of = |offset: usize| {
            let mut rest = info.range_from(offset..);
            let (length, _) = rest.read_initial_length().ok()?;
            rest.skip(length).ok()?;
            Some(info.len() - rest.len())
        };
        // Each unit's length leads to the next. Where a length is damaged, the address index knows better.
        let listed: BTreeSet<_> = arange_headers(&sections).map(|header| header.debug_info_offset().0).collect();
        let mut units = Vec::new();
        let mut offset = 0;
        while offset < info.len() {
            let next_listed = listed.range(offset + 1..).next().copied().filter(|&next| next < info.len());
            let is_unit = |offset| sections.unit_header(DebugInfoOffset(offset)).is_ok();
            let end = end_of(offset);
            match end {
                Some(end) if end == offset + 4 => {} // Padding.
                Some(_) => units.push((offset, OnceLock::new())),
                None => gaps.refuse(format!("its DWARF is unreadable from {offset:#x} in .debug_info on"), REBUILD),
            }
            offset = match (end, next_listed) {
                (Some(end), Some(listed)) if end > listed && is_unit(listed) => listed,
                (end, listed) => end.or(listed).unwrap_or(info.len()),
            };
        }
        Units { budget: budget_for(&sections), sections: Arc::new(sections), units }
    }

    pub fn len(&self) -> usize {
        self.units.len()
    }

    pub fn get(&self, index: usize, gaps: &Gaps) -> Option<&Unit> {
        let (offset, unit) = self.units.get(index)?;
        let parse = || match self
            .sections
            .unit_header(DebugInfoOffset(*offset))
            .and_then(|header| self.sections.unit(header))
        {
            Ok(unit) => Some(Box::new(Unit::new(self.sections.clone(), unit, self.budget.clone()))),
            Err(error) => {
                gaps.refuse(
                    format!("the DWARF unit at {offset:#x} is unreadable ({error}), so its lines are missing"),
                    REBUILD,
                );
                None
            }
        };
        unit.get_or_init(parse).as_deref()
    }

    /// The index of the unit that holds `offset`.
    pub fn around(&self, offset: DebugInfoOffset) -> Option<usize> {
        self.units.partition_point(|(start, _)| *start <= offset.0).checked_sub(1)
    }

    pub fn listed_ranges(&self, layout: &Layout) -> RangeMap<usize> {
        let mut ranges = Vec::new();
        for header in arange_headers(&self.sections) {
            let Some(unit) = self.around(header.debug_info_offset()) else { continue };
            let entries = header.entries().map_while(Result::ok).map(|entry| entry.range());
            ranges.extend(entries.filter_map(|range| Some((layout.live_code(range.begin, range.end)?, unit))));
        }
        ranges.into_iter().collect()
    }
}

pub fn budget_for(sections: &gimli::Dwarf<Reader>) -> Arc<Budget> {
    let lists = [sections.ranges.debug_ranges().reader(), sections.ranges.debug_rnglists().reader()];
    let all = lists.into_iter().chain([sections.debug_info.reader(), sections.debug_line.reader()]);
    Budget::new(all.map(|section| section.len() as u64 * MOST_USES).sum()).into()
}

fn arange_headers(sections: &gimli::Dwarf<Reader>) -> impl Iterator<Item = gimli::ArangeHeader<Reader>> {
    sections.debug_aranges.headers().map_while(Result::ok)
}

impl Unit {
    pub fn new(sections: Arc<gimli::Dwarf<Reader>>, unit: gimli::Unit<Reader>, budget: Arc<Budget>) -> Unit {
        Unit {
            sections,
            unit,
            budget,
            has_paid_for_lines: OnceLock::new(),
            lines: OnceLock::new(),
            entries: OnceLock::new(),
            split: OnceLock::new(),
        }
    }

    pub fn get(&self) -> gimli::UnitRef<'_, Reader> {
        self.unit.unit_ref(&self.sections)
    }

    pub fn name(&self) -> String {
        self.unit.name.map_or("a unit".into(), |name| name.to_string_lossy().into_owned())
    }

    /// Units of types and those that `dwz` shares out have none, and borrow another unit's line program.
    pub fn has_code(&self) -> bool {
        let root = self.get().entry(self.unit.header.root_offset());
        root.is_ok_and(|root| !matches!(root.tag(), gimli::DW_TAG_partial_unit | gimli::DW_TAG_type_unit))
    }

    pub fn lines(&self, module: &Module) -> &Lines {
        self.lines.get_or_init(|| self.read_lines(module).linked)
    }

    /// For callers that need the rows only once.
    pub fn read_lines(&self, module: &Module) -> Sequences {
        let size = self.unit.line_program.as_ref().map_or(0, |program| program.header().unit_length());
        let lines = match self.has_paid_for_lines.get_or_init(|| self.budget.take(size as u64)) {
            true => lines::read(self.get(), &module.image.layout).map_err(Unreadable::from),
            false => Err(Unreadable::Overused),
        };
        lines.unwrap_or_else(|error| {
            module.gaps.refuse(format!("the line table of {} is unreadable ({error})", self.name()), REBUILD);
            Sequences::default()
        })
    }

    pub fn entries(&self, module: &Module) -> &Entries {
        self.entries.get_or_init(|| {
            Entries::read(self.get(), &module.image.layout, &self.budget).unwrap_or_else(|error| {
                module.gaps.refuse(
                    format!("the DWARF of {} is unreadable ({error}), but for its lines", self.name()),
                    REBUILD,
                );
                Entries::default()
            })
        })
    }
}
