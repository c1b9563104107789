//! Which runtimes a binary holds, as far as that changes what the hooks or the scan must do.

use std::ops::Range;

use tapline_binary::{Binary, Symbol, SymbolKind};
use tapline_core::Rva;

use super::known::JEMALLOC_MARK;

const LIBGCC_MARK: &str = "_Unwind_Find_FDE";
const UNWINDER_MARK: &str = "_Unwind_RaiseException";
const OTHER_UNWINDER_MARKS: [&str; 3] = ["unw_init_local", "__unw_init_local", "_ULx86_64_init_local"];
const THROWING_IMPORTS: [&str; 3] = ["_Unwind_Resume", "__cxa_throw", "_ZSt17__throw_bad_allocv"];
const SYSTEM_ALLOCATOR: &str = "NtAllocateVirtualMemory";
const MARKS: [&str; 8] = [
    SYSTEM_ALLOCATOR,
    LIBGCC_MARK,
    UNWINDER_MARK,
    "main_arena",
    "gnu_get_libc_version",
    "_rtld_global",
    "tc_malloc",
    "mi_malloc",
];

/// How the symbols of jemalloc, tcmalloc and mimalloc begin, apart from their public functions.
const JEMALLOC_PREFIXES: [&str; 4] = ["je_", "_rjem_", "jemalloc_", "malloc_init"];
const TCMALLOC_PREFIXES: [&str; 4] = ["_ZN8tcmalloc", "_ZN13TCMallocGuard", "_Z20TCMalloc_", "_Z21TCMalloc_"];
const MIMALLOC_PREFIXES: [&str; 2] = ["mi_", "_mi_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwinder {
    /// It can be told of the agent's frames.
    Libgcc,
    Other,
}

#[derive(Debug, Default)]
pub struct Runtime {
    pub unwinder: Option<Unwinder>,
    /// It is stripped, and may throw through an unwinder of its own that cannot be found.
    pub may_hide_unwinder: bool,
    /// glibc's loader has private stand-ins for `malloc` and `mmap`.
    pub is_glibc_loader: bool,
    /// Where the agent gets its own memory on Windows.
    pub system_allocator: Option<Rva>,
    pub has_glibc_malloc: bool,
    /// Where a static glibc keeps its bins.
    pub main_arena: Option<Range<Rva>>,
    pub jemalloc_prefixes: Vec<String>,
    /// The module is jemalloc, tcmalloc or mimalloc, and nothing else.
    pub is_allocator_library: bool,
    /// The variables of such an allocator that is linked in with other code.
    pub allocator_data: Vec<Range<Rva>>,
    private_prefixes: Vec<&'static str>,
}

impl Runtime {
    pub fn of(binary: &Binary) -> Runtime {
        let is_mark =
            |name: &str| MARKS.contains(&name) || OTHER_UNWINDER_MARKS.contains(&name) || name.ends_with(JEMALLOC_MARK);
        let symbols = binary.symbols(&is_mark);
        let find = |name: &str| symbols.iter().find(|symbol| symbol.name == name);
        let has = |name: &str| find(name).is_some();

        let jemalloc_prefixes: Vec<_> =
            symbols.iter().filter_map(|symbol| symbol.name.strip_suffix(JEMALLOC_MARK)).map(str::to_owned).collect();
        let mut private_prefixes = Vec::new();
        private_prefixes.extend(JEMALLOC_PREFIXES.iter().filter(|_| !jemalloc_prefixes.is_empty()));
        private_prefixes.extend(TCMALLOC_PREFIXES.iter().filter(|_| has("tc_malloc")));
        private_prefixes.extend(MIMALLOC_PREFIXES.iter().filter(|_| has("mi_malloc")));

        let file = binary.path().file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let is_library = file.contains(".so") || file.ends_with(".dll");
        let file = file.trim_start_matches("lib");
        let is_libgcc = has(LIBGCC_MARK) && !OTHER_UNWINDER_MARKS.into_iter().any(has);
        let mut runtime = Runtime {
            unwinder: has(UNWINDER_MARK).then_some(if is_libgcc { Unwinder::Libgcc } else { Unwinder::Other }),
            may_hide_unwinder: !binary.has_symbol_table() && !binary.imports_any(&THROWING_IMPORTS),
            is_glibc_loader: find("_rtld_global").is_some_and(|symbol| symbol.is_exported),
            system_allocator: find(SYSTEM_ALLOCATOR).filter(|_| file == "ntdll.dll").map(|symbol| symbol.rva),
            has_glibc_malloc: has("main_arena") || has("gnu_get_libc_version"),
            main_arena: find("main_arena").map(extent),
            jemalloc_prefixes,
            is_allocator_library: is_library
                && ["jemalloc", "tcmalloc", "mimalloc"].iter().any(|name| file.starts_with(name)),
            allocator_data: Vec::new(),
            private_prefixes,
        };
        if runtime.has_own_allocator() {
            let private = binary.symbols(&|name| runtime.is_allocator_symbol(name));
            runtime.allocator_data =
                private.iter().filter(|symbol| symbol.kind == SymbolKind::Data).map(extent).collect();
        }
        runtime
    }

    /// Whether jemalloc, tcmalloc or mimalloc is in it.
    pub fn has_own_allocator(&self) -> bool {
        !self.private_prefixes.is_empty()
    }

    pub fn is_allocator_symbol(&self, name: &str) -> bool {
        self.private_prefixes.iter().any(|prefix| name.starts_with(prefix))
    }
}

fn extent(symbol: &Symbol) -> Range<Rva> {
    symbol.rva..symbol.rva + symbol.size
}
