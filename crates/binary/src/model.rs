//! What a binary says about itself, in terms that are the same for every format.

use std::ops::Range;
use std::path::PathBuf;

use tapline_core::Rva;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Elf,
    Pe,
}

/// A named function or variable.
#[derive(Clone, Debug)]
pub struct Symbol<'a> {
    /// As the linker knows it: mangled, but without ELF versions or the decoration of 32-bit Windows C names.
    pub name: &'a str,
    pub rva: Rva,
    /// Zero if unknown.
    pub size: u32,
    pub kind: SymbolKind,
    pub is_exported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Data,
}

/// Where a module's line information comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DebugInfo {
    Dwarf(PathBuf),
    Pdb(PathBuf),
}

/// One level of a source-level stack.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// Demangled and qualified, without parameters.
    pub function: Option<String>,
    /// Where the function that is not inlined starts.
    pub function_start: Option<Rva>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub is_inlined: bool,
}

/// How to find the caller of the code from `start` up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindRow {
    pub start: Rva,
    pub rule: UnwindRule,
}

/// The CFA is the caller's stack pointer after the return; the return address is the word below it. `saved_fp` is
/// where the caller's frame pointer is kept, from the CFA, or `None` if it is still in its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindRule {
    Unknown,
    /// There is no caller.
    Outermost,
    /// CFA = sp + `offset`.
    FromSp {
        offset: i32,
        saved_fp: Option<i16>,
    },
    /// CFA = fp + `offset`.
    FromFp {
        offset: i32,
        saved_fp: Option<i16>,
    },
    /// A realigned stack: CFA is the word at fp + `offset`, and the caller's fp is the word at fp.
    ThroughFp {
        offset: i32,
    },
    /// The return from a Linux signal handler: a `ucontext_t` lies at sp.
    Signal,
}

/// The code of the source files that were asked for.
#[derive(Debug, Default)]
pub struct LineTable {
    /// As recorded, joined to the compilation folder and without `.` or `..`.
    pub files: Vec<String>,
    /// Each function that has a row in one of the files, in address order. Discarded code is left out. Code
    /// that the linker folded appears once if it came from the same lines, and is otherwise left out with a gap, since
    /// nobody can tell which of its sources ran.
    pub functions: Vec<Function>,
}

#[derive(Debug, Default)]
pub struct Function {
    /// Demangled, with the parameter types where the linker's name has them.
    pub name: String,
    pub entry: Rva,
    /// More than one if the compiler split it, as into hot and cold parts.
    pub ranges: Vec<Range<Rva>>,
    /// In address order, with one at the start of each range. Of several at one address, the last owns the code.
    pub rows: Vec<LineRow>,
    /// Where exceptions enter the function.
    pub landing_pads: Vec<Rva>,
    pub is_optimized: bool,
    /// Made by the compiler, like an implicit destructor.
    pub is_artificial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineRow {
    pub rva: Rva,
    /// `None` for code with no line, or in a file that was not asked for.
    pub place: Option<Place>,
    pub is_statement: bool,
}

/// A line of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// An index into the files of the [`LineTable`], or of the unit that is being read.
    pub file: u32,
    pub line: u32,
}
