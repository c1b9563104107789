//! The DWARF sections of one file, inflated when they are first read.

use std::io::Read;
use std::sync::OnceLock;
use std::thread;

use gimli::SectionId::{self, *};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use super::Reader;
use crate::gaps::Gaps;
use crate::image::ObjectFile;

/// Locations, macros and name indices are large, and of no use here.
const USED: [SectionId; 13] = [
    DebugInfo,
    DebugAbbrev,
    DebugLine,
    DebugStr,
    DebugLineStr,
    DebugStrOffsets,
    DebugAddr,
    DebugRanges,
    DebugRngLists,
    DebugAranges,
    DebugCuIndex,
    DebugTuIndex,
    DebugFrame,
];
/// Real debug information shrinks to a third or so. What claims to shrink far more is out to exhaust memory.
const GREATEST_RATIO: u64 = 200;
const ALWAYS_ALLOWED: u64 = 16 << 20;

pub struct Sections {
    pub file: ObjectFile,
    /// Whether the names end in `.dwo`.
    is_split: bool,
    data: [OnceLock<&'static [u8]>; USED.len()],
}

impl Sections {
    pub fn new(file: ObjectFile, is_split: bool) -> Sections {
        Sections { file, is_split, data: Default::default() }
    }

    fn stored(&self, id: SectionId) -> Option<CompressedData<'static>> {
        let name = if self.is_split { id.dwo_name()? } else { id.name() };
        self.file.section_by_name(name)?.compressed_data().ok().filter(|stored| !stored.data.is_empty())
    }

    pub fn has(&self, id: SectionId) -> bool {
        self.stored(id).is_some()
    }

    pub fn is_compressed(&self, id: SectionId) -> bool {
        self.stored(id).is_some_and(|stored| stored.format != CompressionFormat::None)
    }

    pub fn get(&self, id: SectionId, gaps: &Gaps) -> Reader {
        let load = || {
            self.stored(id).map_or(Ok(&[][..]), inflate).unwrap_or_else(|error| {
                gaps.refuse(format!("its section {} cannot be inflated ({error})", id.name()), super::REBUILD);
                &[]
            })
        };
        let data = USED.iter().position(|&used| used == id).map_or(&[][..], |index| self.data[index].get_or_init(load));
        Reader::new(data, gimli::LittleEndian)
    }

    pub fn load(&self, gaps: &Gaps) -> gimli::Dwarf<Reader> {
        // Not rayon: a worker that waits takes up other jobs, which may in turn be waiting for this one.
        thread::scope(|scope| {
            if self.is_compressed(DebugInfo) && !self.is_split {
                // `.debug_info` is about as large as all the others. Without the thread it is inflated below.
                _ = thread::Builder::new().spawn_scoped(scope, || self.get(DebugInfo, gaps));
            }
            USED[1..].iter().filter(|&&id| id != DebugFrame).for_each(|&id| _ = self.get(id, gaps));
        });
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.get(id, gaps)));
        dwarf
    }
}

fn inflate(stored: CompressedData<'static>) -> std::io::Result<&'static [u8]> {
    use std::io::Error;
    if stored.format == CompressionFormat::None {
        return Ok(stored.data);
    }
    if stored.uncompressed_size > ALWAYS_ALLOWED.max(stored.data.len() as u64 * GREATEST_RATIO) {
        return Err(Error::other(format!("it claims a size of {} bytes", stored.uncompressed_size)));
    }
    let mut data = vec![0; stored.uncompressed_size as usize];
    match stored.format {
        CompressionFormat::Zlib => flate2::bufread::ZlibDecoder::new(stored.data).read_exact(&mut data)?,
        CompressionFormat::Zstandard => {
            ruzstd::decoding::FrameDecoder::new().decode_all(stored.data, &mut data).map_err(Error::other)?;
        }
        _ => return Err(Error::other("its compression is of an unknown kind")),
    }
    Ok(data.leak())
}
