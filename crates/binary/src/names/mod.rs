//! Turns the linker's names into the programmer's.

mod expansion;

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;
use msvc_demangler::DemangleFlags;

/// A short mangled name can stand for an enormous one, which then stays mangled.
const LONGEST_NAME: usize = 16 << 10;

/// The qualified name without parameters or return type: `ns::Pool::take`.
pub fn short_name(linker_name: &str) -> String {
    demangle(linker_name, false)
}

/// With the parameter types where the name holds them, which tells overloads apart: `ns::Pool::take(int)`.
pub fn full_name(linker_name: &str) -> String {
    demangle(linker_name, true)
}

pub(crate) fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R") || name.starts_with('?')
}

fn demangle(name: &str, with_parameters: bool) -> String {
    let demangled = if name.starts_with('?') {
        msvc(name, with_parameters)
    } else if is_mangled(name) {
        rust(name).or_else(|| itanium(without_clone_suffix(name), with_parameters))
    } else {
        None
    };
    demangled.unwrap_or_else(|| without_clone_suffix(name).to_owned())
}

/// Optimizers name the pieces and variants of a function after it.
fn without_clone_suffix(name: &str) -> &str {
    const SUFFIXES: [&str; 8] =
        [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias", ".__uniq."];
    &name[..SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).min().unwrap_or(name.len())]
}

fn rust(name: &str) -> Option<String> {
    // The older scheme is Itanium's, ended by a hash.
    let mut text = Bounded::default();
    (name.starts_with("_R") || name.contains("17h")).then_some(())?;
    write!(text, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some(text.0)
}

fn itanium(name: &str, with_parameters: bool) -> Option<String> {
    let options = DemangleOptions::new().no_return_type();
    let options = if with_parameters { options } else { options.no_params() };
    let mut text = Bounded::default();
    cpp_demangle::Symbol::new(name).ok()?.structured_demangle(&mut text, &options).ok()?;
    Some(text.0.replace("[abi:cxx11]", ""))
}

fn msvc(name: &str, with_parameters: bool) -> Option<String> {
    let common = DemangleFlags::NO_CLASS_TYPE | DemangleFlags::SPACE_AFTER_COMMA | DemangleFlags::HUG_TYPE;
    let bare = DemangleFlags::NO_ACCESS_SPECIFIERS
        | DemangleFlags::NO_FUNCTION_RETURNS
        | DemangleFlags::NO_MEMBER_TYPE
        | DemangleFlags::NO_MS_KEYWORDS;
    let flags = common | bare | if with_parameters { DemangleFlags::COMPLETE } else { DemangleFlags::NAME_ONLY };
    let demangled = expansion::is_bounded(name).then(|| msvc_demangler::demangle(name, flags).ok())??;
    Some(in_common_style(&demangled).replace("(void)", "()"))
}

/// Spells a name from Microsoft's tools as the others do.
pub(crate) fn in_common_style(name: &str) -> String {
    name.trim()
        .replace("`anonymous namespace'", "(anonymous namespace)")
        .replace("`anonymous-namespace'", "(anonymous namespace)")
}

/// Whether a demangled name is of a kind that only compilers write, which they do not always say.
pub(crate) fn is_artificial(name: &str) -> bool {
    const STARTS: [&str; 8] = [
        "_GLOBAL__sub_",
        "__static_initialization_and_destruction",
        "__cxx_global_",
        "__clang_call_terminate",
        "__tcf_",
        "{virtual override thunk",
        "__ehhandler$",
        "__unwindfunclet$",
    ];
    const PARTS: [&str; 7] = [
        "dtor$",
        "deleting destructor'",
        "deleting dtor'",
        "`vbase d",
        "`dynamic initializer",
        "`dynamic atexit destructor",
        "[thunk]",
    ];
    STARTS.iter().any(|start| name.starts_with(start)) || PARTS.iter().any(|part| name.contains(part))
}

/// What all instances of a template have in common.
pub(crate) fn without_template_arguments(name: &str) -> String {
    let mut depth = 0_u32;
    let is_outside = |&c: &char| {
        let before = depth;
        depth = if c == '<' { depth + 1 } else { depth.saturating_sub(u32::from(c == '>')) };
        before == 0 && depth == 0
    };
    name.chars().filter(is_outside).collect()
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scheme_reads_alike() {
        for (mangled, short, full) in [
            ("_Z5func2v", "func2", "func2()"),
            ("?func2@@YAXXZ", "func2", "func2()"),
            ("_ZN2ns4Pool4takeEiPc", "ns::Pool::take", "ns::Pool::take(int, char*)"),
            ("?take@Pool@ns@@QEAAPEAXHPEAD@Z", "ns::Pool::take", "ns::Pool::take(int, char*)"),
            ("_Z3maxIiET_S0_S0_", "max<int>", "max<int>(int, int)"),
            ("_Z4nameB5cxx11v.cold", "name", "name()"),
            ("_ZN3app4main17h0123456789abcdefE", "app::main", "app::main"),
            ("_RNvCs1234_3app4main", "app::main", "app::main"),
            ("parse.part.0", "parse", "parse"),
            ("runtime.main", "runtime.main", "runtime.main"),
            ("_Zbroken", "_Zbroken", "_Zbroken"),
        ] {
            assert_eq!((short_name(mangled).as_str(), full_name(mangled).as_str()), (short, full));
        }
    }

    #[test]
    fn a_name_that_would_fill_the_memory_stays_mangled() {
        let templates = |depth| format!("?f@@YAX{}H{}@Z", "V?$a@".repeat(depth), "@@000000".repeat(depth - 1) + "@@");
        let functions = |count| format!("?f@@YAXPAH{}@Z", String::from_iter((0..count).map(calling_twenty)));
        let constructors = |depth| format!("{}?f@@9{}", "??0?".repeat(depth), "@9".repeat(depth));
        for (small, huge) in
            [(templates(2), templates(15)), (functions(1), functions(9)), (constructors(2), constructors(30))]
        {
            assert_ne!(full_name(&small), small);
            assert_eq!(full_name(&huge), huge);
        }
    }

    /// A pointer to a function that takes an earlier parameter's type twenty times.
    fn calling_twenty(parameter: usize) -> String {
        format!("P6AX{}@Z", parameter.to_string().repeat(20))
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        for depth in (1..70).chain([2000, 100_000]) {
            assert!(full_name(&format!("?f@@YAX{}H@Z", "PA".repeat(depth))).contains('f'));
            assert!(full_name(&format!("?f@@YAX{}H{}@Z", "V?$a@".repeat(depth), "@@".repeat(depth))).contains('f'));
            assert!(full_name(&format!("_Z1f{}i", "P".repeat(depth))).contains('f'));
        }
    }
}
