//! Microsoft's program database.
//!
//! The few records that tapline needs are read here directly, with every size checked. The PDB crates panic or
//! allocate without bound on corrupt files, and cannot be read from several threads.

mod functions;
mod header;
mod inlines;
mod lines;
mod msf;
mod object;
mod types;
mod unlinked;

use std::borrow::Cow;
use std::iter;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use ::object::Bytes;
use rayon::prelude::*;
use tapline_core::Rva;

use self::header::Header;
pub use self::msf::MAGIC;
use self::msf::Msf;
use self::object::Object;
use self::types::Records;
pub use self::unlinked::table_of_object;
use crate::contents::{Contents, Seal};
use crate::fields::Fields;
use crate::image::{Image, undecorate};
use crate::line_table::{UnitTable, Wanted};
use crate::module::Module;
use crate::ranges::RangeMap;
use crate::{SourceFrame, Symbol, SymbolKind, names};

const S_LDATA32: u16 = 0x110C;
const S_GDATA32: u16 = 0x110D;
const S_PUB32: u16 = 0x110E;
const SECTION_IS_CODE: u32 = 0x2000_0000;

pub struct Pdb {
    pub path: PathBuf,
    pub seal: Seal,
    data: &'static [u8],
    msf: Msf,
    header: Header,
    streams: Vec<OnceLock<&'static [u8]>>,
    /// The image's sections, each with whether it is code.
    sections: Vec<(Range<Rva>, bool)>,
    objects: Vec<OnceLock<Object>>,
    /// Each function's object file, and its index there.
    by_address: OnceLock<RangeMap<(usize, usize)>>,
    /// The linker's names, in address order.
    publics: OnceLock<Vec<(Rva, &'static str)>>,
    /// For the first public name at each address, what `differ` said. Thousands of functions may be folded there.
    is_ambiguous: OnceLock<Vec<OnceLock<bool>>>,
    types: OnceLock<Records>,
    ids: OnceLock<Records>,
}

/// Why a file cannot serve as the PDB that is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Unusable {
    OtherBuild,
    Corrupt,
    Fastlink,
    Portable,
    Rearranged,
}

impl Pdb {
    pub fn new(path: PathBuf, contents: Contents, id: &str) -> Result<Pdb, Unusable> {
        if contents.starts_with(b"BSJB") {
            return Err(Unusable::Portable);
        }
        let msf = Msf::parse(&contents).ok_or(Unusable::Corrupt)?;
        let header = Header::parse(&msf, &contents).ok_or(Unusable::Corrupt)?;
        match header {
            _ if !header.id.eq_ignore_ascii_case(id) => return Err(Unusable::OtherBuild),
            Header { is_fastlink: true, .. } => return Err(Unusable::Fastlink),
            Header { is_rearranged: true, .. } => return Err(Unusable::Rearranged),
            _ => {}
        }
        let sections = msf.stream(&contents, header.sections_stream).ok_or(Unusable::Corrupt)?;
        let sections = sections.chunks_exact(40).filter_map(section).collect();
        let data = contents.keep();
        Ok(Pdb {
            path,
            seal: Seal::new(data),
            data,
            streams: iter::repeat_with(OnceLock::new).take(msf.len()).collect(),
            objects: header.objects.iter().map(|_| OnceLock::new()).collect(),
            msf,
            header,
            sections,
            by_address: OnceLock::new(),
            publics: OnceLock::new(),
            is_ambiguous: OnceLock::new(),
            types: OnceLock::new(),
            ids: OnceLock::new(),
        })
    }

    pub fn id(&self) -> &str {
        &self.header.id
    }

    pub fn absent_image(&self) -> Image {
        let code = self.sections.iter().filter(|(_, is_code)| *is_code).map(|(range, _)| range.clone());
        Image::absent(self.header.bitness, code.collect())
    }

    /// Empty if there is none.
    fn stream(&self, index: u16) -> &'static [u8] {
        let read = || match self.msf.stream(self.data, index).unwrap_or_default() {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => bytes.leak(),
        };
        self.streams.get(usize::from(index)).map_or(&[], |stream| stream.get_or_init(read))
    }

    /// The table of strings that holds the paths of sources.
    fn names(&self) -> Bytes<'static> {
        Bytes(self.stream(self.header.names_stream).get(12..).unwrap_or_default())
    }

    /// `None` for what the linker discarded, which is in section 0.
    fn rva(&self, offset: u32, section: u16) -> Option<Rva> {
        let (range, _) = self.sections.get(usize::from(section).checked_sub(1)?)?;
        Some(range.start + offset).filter(|rva| range.contains(rva))
    }

    fn code(&self, offset: u32, section: u16, size: u32) -> Option<Range<Rva>> {
        let start = self.rva(offset, section)?;
        let (range, is_code) = &self.sections[usize::from(section) - 1];
        (*is_code && size > 0 && size <= range.end - start).then_some(start..start + size)
    }

    fn object(&self, module: &Module, index: usize) -> &Object {
        self.objects[index].get_or_init(|| Object::read(self, &self.header.objects[index], &module.gaps))
    }

    /// The kinds of global record that all have a word, an address and a name.
    fn globals(&self, kinds: &[u16]) -> impl Iterator<Item = (Rva, &'static str)> {
        let records = records(Bytes(self.stream(self.header.globals_stream)));
        records.filter(|(kind, _)| kinds.contains(kind)).filter_map(|(_, mut record)| {
            let [_, offset] = record.u32s()?;
            let rva = self.rva(offset, record.u16()?)?;
            Some((rva, record.str()?))
        })
    }

    fn publics(&self) -> &[(Rva, &'static str)] {
        self.publics.get_or_init(|| {
            let named =
                self.globals(&[S_PUB32]).filter(|(_, name)| !name.starts_with("__imp_") && !name.starts_with('.'));
            let mut publics: Vec<_> = named.map(|(rva, name)| (rva, undecorate(name, self.header.bitness))).collect();
            publics.sort_unstable();
            publics
        })
    }

    /// The first public name at `rva`, and whether others there are those of different functions.
    fn public_at(&self, rva: Rva) -> (Option<&'static str>, bool) {
        let all = self.publics();
        let first = all.partition_point(|public| public.0 < rva);
        let here = &all[first..all.partition_point(|public| public.0 <= rva)];
        let known = self.is_ambiguous.get_or_init(|| vec![OnceLock::new(); all.len()]);
        let is_ambiguous = here.len() > 1 && *known[first].get_or_init(|| differ(here.iter().map(|public| public.1)));
        (here.first().map(|public| public.1), is_ambiguous)
    }

    fn by_address(&self, module: &Module) -> &RangeMap<(usize, usize)> {
        let of = |object| {
            let ranges = self.object(module, object).by_address.entries().iter();
            ranges.map(move |(range, procedure)| (range.clone(), (object, *procedure)))
        };
        self.by_address.get_or_init(|| (0..self.objects.len()).flat_map(of).collect())
    }

    pub fn symbols(&self, module: &Module) -> Vec<Symbol<'static>> {
        let symbol = |(rva, name), size| {
            let kind = if module.image.layout.is_code(rva) { SymbolKind::Function } else { SymbolKind::Data };
            Symbol { name, rva, size, kind, is_exported: false }
        };
        let procedures = (0..self.objects.len()).flat_map(|index| &self.object(module, index).procedures);
        let mut symbols: Vec<_> =
            procedures.map(|found| symbol((found.entry(), found.name), found.ranges[0].end - found.entry())).collect();
        symbols.extend(
            self.publics().iter().copied().chain(self.globals(&[S_GDATA32, S_LDATA32])).map(|named| symbol(named, 0)),
        );
        symbols
    }

    pub fn frames(&self, module: &Module, rva: Rva) -> Option<Vec<SourceFrame>> {
        let &(_, (object, procedure)) = self.by_address(module).at(rva)?;
        let object = self.object(module, object);
        Some(functions::frames(self, module, object, &object.procedures[procedure], rva))
    }

    pub fn tables(&self, module: &Module, wanted: Wanted) -> Vec<UnitTable> {
        (0..self.objects.len())
            .into_par_iter()
            .filter_map(|index| functions::table(self, module, self.object(module, index), wanted))
            .collect()
    }
}

/// Whether the names are those of different functions in the source, and not of one's variants or instances.
fn differ<'a>(linker_names: impl Iterator<Item = &'a str>) -> bool {
    let mut names = linker_names.map(|name| names::without_template_arguments(&names::short_name(name)));
    let first = names.next();
    names.any(|name| Some(name) != first)
}

fn section(header: &[u8]) -> Option<(Range<Rva>, bool)> {
    let [_, _, size, start, _, _, _, _, _, flags] = Bytes(header).u32s()?;
    Some((Rva(start)..Rva(start.saturating_add(size)), flags & SECTION_IS_CODE != 0))
}

/// The next record of a stream of symbols or types: its kind and its fields.
fn record<'a>(stream: &mut Bytes<'a>) -> Option<(u16, Bytes<'a>)> {
    let size = stream.u16()?;
    let mut record = stream.read_bytes(size.into()).ok()?;
    Some((record.u16()?, record))
}

fn records(mut stream: Bytes<'_>) -> impl Iterator<Item = (u16, Bytes<'_>)> {
    iter::from_fn(move || record(&mut stream))
}
