//! One walk over a unit's entries finds its functions, the calls inlined into them and the scopes that qualify names.

use std::ops::Range;
use std::sync::Arc;

use gimli::{AttributeValue, DebuggingInformationEntry, UnitOffset, UnitRef, constants as dw};
use tapline_core::Rva;

use super::{Reader, Unreadable, lines};
use crate::Place;
use crate::budget::Budget;
use crate::image::Layout;
use crate::ranges::RangeMap;

type Entry = DebuggingInformationEntry<Reader>;

#[derive(Default)]
pub struct Entries {
    pub procedures: Vec<Procedure>,
    /// Indices into `procedures`.
    pub by_address: RangeMap<usize>,
    /// Namespaces, types and functions, each with the offsets of all that it holds. Outer ones come first.
    pub scopes: Vec<Scope>,
    /// The functions whose code is not in the image, each with its size if it is in one piece.
    pub unlinked: Vec<(UnitOffset, Option<u64>)>,
    /// Without its flags.
    pub compiler: Arc<str>,
    pub is_optimized: bool,
}

pub struct Procedure {
    pub offset: UnitOffset,
    /// As in [`InlinedCall`], if it was inlined elsewhere.
    pub origin: Option<UnitOffset>,
    pub entry: Rva,
    /// Outer calls come before those inside them.
    pub inlined: Vec<InlinedCall>,
}

pub struct InlinedCall {
    pub offset: UnitOffset,
    /// The callee's entry, if that is in the same unit. All calls of one function have the same.
    pub origin: Option<UnitOffset>,
    pub entry: Rva,
    pub ranges: Vec<Range<Rva>>,
    /// The file and line of the call.
    pub site: Option<Place>,
}

pub struct Scope {
    pub span: Range<UnitOffset>,
    pub parent: Option<usize>,
}

/// What the children of an entry belong to.
#[derive(Clone, Copy, Default)]
struct Parent {
    procedure: Option<usize>,
    scope: Option<usize>,
}

/// Signs of optimization, for compilers that do not record their flags.
#[derive(Default)]
struct Evidence {
    variables_on_stack: usize,
    variables_elsewhere: usize,
    inlined_calls: usize,
    describes_calls: bool,
}

impl Entries {
    pub(super) fn read(unit: UnitRef<Reader>, layout: &Layout, budget: &Budget) -> Result<Entries, Unreadable> {
        let mut found = Entries::default();
        let mut by_address = Vec::new();
        let mut evidence = Evidence::default();
        let mut parents: Vec<Parent> = Vec::new();
        let mut entry = Entry::null();
        let producer = unit.entry(unit.header.root_offset())?.attr_value(dw::DW_AT_producer);
        let producer = producer.and_then(|value| unit.attr_string(value).ok()).unwrap_or_default().to_string_lossy();
        found.compiler = producer.split(" -").next().unwrap_or_default().into();
        let by_flags = optimization_flag(&producer);
        let mut raw = unit.entries_raw(None)?;
        while !raw.is_empty() {
            let offset = raw.next_offset();
            let Some(abbreviation) = raw.read_abbreviation()? else {
                if let Some(scope) = parents.pop().and_then(|closed| closed.scope) {
                    found.scopes[scope].span.end = offset;
                }
                continue;
            };
            let outer = parents.last().copied().unwrap_or_default();
            let mut inner = outer;
            let tag = abbreviation.tag();
            match tag {
                dw::DW_TAG_subprogram if abbreviation.attributes().iter().any(|spec| has_code(spec.name())) => {
                    raw.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
                    evidence.describes_calls |=
                        entry.has_attr(dw::DW_AT_call_all_calls) || entry.has_attr(dw::DW_AT_GNU_all_call_sites);
                    let ranges = live_ranges(unit, &entry, layout, budget)?;
                    if ranges.is_empty() {
                        found.unlinked.push((offset, entry.attr(dw::DW_AT_high_pc).and_then(|it| it.udata_value())));
                    }
                    inner.procedure = ranges.first().map(|first| {
                        found.procedures.push(Procedure {
                            offset,
                            origin: origin(&entry),
                            entry: first.start,
                            inlined: Vec::new(),
                        });
                        found.procedures.len() - 1
                    });
                    by_address.extend(ranges.into_iter().map(|range| (range, found.procedures.len() - 1)));
                }
                dw::DW_TAG_inlined_subroutine if let Some(procedure) = outer.procedure => {
                    raw.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
                    evidence.inlined_calls += 1;
                    let number = |name| entry.attr(name)?.udata_value();
                    let site = number(dw::DW_AT_call_file)
                        .zip(number(dw::DW_AT_call_line))
                        .and_then(|(file, line)| lines::place(file, line));
                    let origin = origin(&entry);
                    let ranges = live_ranges(unit, &entry, layout, budget)?;
                    let address = |name| layout.rva(unit.attr_address(entry.attr_value(name)?).ok()??);
                    let start = address(dw::DW_AT_entry_pc).or(ranges.first().map(|first| first.start));
                    let call = start.map(|entry| InlinedCall { offset, origin, entry, ranges, site });
                    found.procedures[procedure].inlined.extend(call);
                }
                dw::DW_TAG_variable | dw::DW_TAG_formal_parameter
                    if by_flags.is_none() && outer.procedure.is_some() =>
                {
                    raw.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
                    evidence.add_variable(&entry);
                }
                _ => raw.skip_attributes(abbreviation.attributes())?,
            }
            if abbreviation.has_children() {
                if is_scope(tag) {
                    inner.scope = Some(found.scopes.len());
                    found.scopes.push(Scope { span: offset..offset, parent: outer.scope });
                }
                parents.push(inner);
            }
        }
        found.by_address = by_address.into_iter().collect();
        found.is_optimized = by_flags.unwrap_or_else(|| evidence.suggests_optimization(found.procedures.len()));
        Ok(found)
    }

    /// The innermost scope that holds the entry at `offset`.
    pub fn scope_of(&self, offset: UnitOffset) -> Option<UnitOffset> {
        let last_opened = self.scopes.partition_point(|scope| scope.span.start < offset).checked_sub(1);
        let mut outwards = std::iter::successors(last_opened, |&index| self.scopes[index].parent);
        outwards.find(|&index| self.scopes[index].span.contains(&offset)).map(|index| self.scopes[index].span.start)
    }
}

fn origin(entry: &Entry) -> Option<UnitOffset> {
    match entry.attr_value(dw::DW_AT_abstract_origin)? {
        AttributeValue::UnitRef(origin) => Some(origin),
        _ => None,
    }
}

fn has_code(attribute: dw::DwAt) -> bool {
    matches!(attribute, dw::DW_AT_low_pc | dw::DW_AT_ranges)
}

fn is_scope(tag: dw::DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_namespace
            | dw::DW_TAG_class_type
            | dw::DW_TAG_structure_type
            | dw::DW_TAG_union_type
            | dw::DW_TAG_subprogram
    )
}

fn live_ranges(
    unit: UnitRef<Reader>,
    entry: &Entry,
    layout: &Layout,
    budget: &Budget,
) -> Result<Vec<Range<Rva>>, Unreadable> {
    let (mut live, mut count) = (Vec::new(), 0);
    for range in unit.die_ranges(entry)? {
        let range = range?;
        live.extend(layout.live_code(range.begin, range.end));
        count += 1;
    }
    // A single range takes room in the entry itself, and need not contend for the budget.
    if count <= 1 || budget.take(count) { Ok(live) } else { Err(Unreadable::Overused) }
}

/// GCC records its flags in the name of the producer.
fn optimization_flag(producer: &str) -> Option<bool> {
    match producer.split(' ').rfind(|word| word.starts_with("-O")) {
        Some(level) => Some(level != "-O0"),
        None => (producer.starts_with("GNU") && producer.contains(" -")).then_some(false),
    }
}

impl Evidence {
    fn add_variable(&mut self, entry: &Entry) {
        match entry.attr_value(dw::DW_AT_location) {
            Some(AttributeValue::Exprloc(expression)) => match expression.0.first() {
                Some(operation) if (dw::DW_OP_reg0.0..=dw::DW_OP_reg31.0).contains(operation) => {
                    self.variables_elsewhere += 1
                }
                _ => self.variables_on_stack += 1,
            },
            Some(_) => self.variables_elsewhere += 1,
            None => {}
        }
    }

    /// Unoptimized code has a few location lists and forced inlines too, so it takes a majority.
    fn suggests_optimization(&self, procedures: usize) -> bool {
        let has_variables = self.variables_on_stack + self.variables_elsewhere > 0;
        self.describes_calls
            || self.variables_elsewhere > self.variables_on_stack
            || !has_variables && self.inlined_calls > procedures
    }
}
