//! One executable or library, with its debug information. Each part is parsed when it is first asked for.

use std::ops::Range;
use std::path::Path;

use tapline_core::{Bitness, Gap, Rva};

use crate::{DebugInfo, Format, LineTable, SourceFrame, Symbol, UnwindRow};

/// Shared between threads.
pub struct Binary {}

impl Binary {
    pub fn path(&self) -> &Path {
        todo!()
    }

    pub fn format(&self) -> Format {
        todo!()
    }

    pub fn bitness(&self) -> Bitness {
        todo!()
    }

    /// Tells builds apart, in hex: the ELF build id or the PDB's GUID and age, else a hash of the file.
    pub fn build_id(&self) -> &str {
        todo!()
    }

    /// The address that `Rva(0)` was linked for. Absolute addresses in the file count from it.
    pub fn linked_base(&self) -> u64 {
        todo!()
    }

    /// The file's bytes from `rva` to the end of their section or segment, not relocated. Empty if there are none.
    pub fn bytes_at(&self, _rva: Rva) -> &[u8] {
        todo!()
    }

    pub fn code_ranges(&self) -> &[Range<Rva>] {
        todo!()
    }

    /// The definitions whose names are `wanted`, from exports, symbol tables, the debug file and the PDB, each name
    /// and address once. Imports, forwarders and import thunks are not definitions.
    pub fn symbols(&self, _wanted: &dyn Fn(&str) -> bool) -> Vec<Symbol<'_>> {
        todo!()
    }

    /// Whether there are names beyond the exports.
    pub fn has_symbol_table(&self) -> bool {
        todo!()
    }

    /// The linker's name for the function that a call to `rva`, or through the slot at `rva`, reaches: its own
    /// symbol, or the import behind a PLT entry, thunk, GOT slot or IAT slot.
    pub fn callee_name(&self, _rva: Rva) -> Option<&str> {
        todo!()
    }

    /// The extent of the piece of code that holds `rva`, from unwind data or symbols.
    pub fn function_range(&self, _rva: Rva) -> Option<Range<Rva>> {
        todo!()
    }

    /// In address order, and good for return addresses at least. Code without unwind data gets rows worked out
    /// from its instructions.
    pub fn unwind_rows(&self) -> &[UnwindRow] {
        todo!()
    }

    pub fn debug_info(&self) -> Option<DebugInfo> {
        todo!()
    }

    /// Whether the binary belongs to the operating system or a toolchain.
    pub fn is_system(&self) -> bool {
        todo!()
    }

    /// The functions with code from the source files that are `wanted`.
    pub fn line_table(&self, _wanted: &(dyn Fn(&str) -> bool + Sync)) -> LineTable {
        todo!()
    }

    /// The frames at the instruction that holds `rva`, innermost first. Never empty.
    pub fn symbolize(&self, _rva: Rva) -> Vec<SourceFrame> {
        todo!()
    }

    /// Debug information that has been refused or found unreadable so far.
    pub fn gaps(&self) -> Vec<Gap> {
        todo!()
    }
}
