//! ELF images as they lie in a target's memory, which holds them even when their files are gone.

use std::ops::Range;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};
use tapline_core::Address;

use super::maps::{Maps, PAGE};
use super::memory::Memory;

const MAX_SEGMENTS: u16 = 256;
/// Only loaders are searched for symbols, and their tables are far smaller.
const MAX_TABLE_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Image {
    pub range: Range<Address>,
    pub entry: Address,
    /// Where its dynamic section is, by which the loader's list names it.
    pub dynamic: Option<Address>,
    pub code: Vec<Range<Address>>,
    bias: u64,
}

impl Image {
    pub fn at(memory: &Memory, base: Address) -> Option<Image> {
        let header: Elf64_Ehdr = memory.get(base).ok()?;
        if !header.e_ident.starts_with(b"\x7fELF\x02") || header.e_phnum > MAX_SEGMENTS {
            return None;
        }
        let segments: Vec<Elf64_Phdr> = memory.get_many(base + header.e_phoff, header.e_phnum.into()).ok()?;
        let of_type = |wanted| segments.iter().filter(move |segment| segment.p_type == wanted);
        let first = of_type(libc::PT_LOAD).next()?;
        let bias = base - (Address(first.p_vaddr) - first.p_offset);
        let start = |segment: &Elf64_Phdr| Address(segment.p_vaddr) + bias;
        let range = |segment: &Elf64_Phdr| start(segment)..start(segment) + segment.p_memsz;
        Some(Image {
            range: base..of_type(libc::PT_LOAD).map(|segment| range(segment).end.align_up(PAGE)).max()?,
            entry: Address(header.e_entry) + bias,
            dynamic: of_type(libc::PT_DYNAMIC).next().map(start),
            code: of_type(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_X != 0).map(range).collect(),
            bias,
        })
    }

    /// The image for which `landmark` gives `address`. Small images map their first page more than once, so the
    /// nearest ELF header need not be the right one.
    pub fn by_landmark(
        memory: &Memory,
        maps: &Maps,
        address: Address,
        landmark: fn(&Image) -> Option<Address>,
    ) -> Option<Image> {
        let files = maps.up_to(address).iter().rev().filter(|mapping| mapping.offset == 0 && mapping.inode != 0);
        let images = files.take(MAX_SEGMENTS.into()).filter_map(|mapping| Image::at(memory, mapping.range.start));
        images.into_iter().find(|image| landmark(image) == Some(address))
    }

    /// Where a symbol that the image exports is.
    pub fn export(&self, memory: &Memory, name: &str) -> Option<Address> {
        const DT_STRTAB: u64 = 5;
        const DT_SYMTAB: u64 = 6;
        const DT_STRSZ: u64 = 10;
        let dynamic = self.dynamic?;
        let entries = (0..256).map_while(|index| memory.get::<[u64; 2]>(dynamic + index * 16).ok());
        let entries: Vec<[u64; 2]> = entries.take_while(|&[tag, _]| tag != 0).collect();
        let value = |wanted| entries.iter().find(|&&[tag, _]| tag == wanted).map(|&[_, value]| value);
        // glibc relocates these entries once it runs, and musl never does.
        let place = |tag| value(tag).map(Address).map(|at| if self.range.contains(&at) { at } else { at + self.bias });
        let (symbols, strings) = (place(DT_SYMTAB)?, place(DT_STRTAB)?);

        // Nothing but the hash table counts the symbols. Linkers put the strings soon after them.
        let count = (strings - symbols).min(MAX_TABLE_BYTES) as usize / size_of::<Elf64_Sym>();
        let symbols: Vec<Elf64_Sym> = memory.get_many(symbols, count).ok()?;
        let strings: Vec<u8> = memory.get_many(strings, value(DT_STRSZ)?.min(MAX_TABLE_BYTES) as usize).ok()?;
        let name = [name.as_bytes(), b"\0"].concat();
        let is_named =
            |symbol: &Elf64_Sym| strings.get(symbol.st_name as usize..).is_some_and(|s| s.starts_with(&name));
        let symbol = symbols.iter().find(|symbol| symbol.st_shndx != 0 && is_named(symbol))?;
        Some(Address(symbol.st_value) + self.bias)
    }
}
