//! Demangled names, compared with what GNU's and LLVM's tools make of them.

use tapline_binary::{full_name, short_name};

use super::*;

fn modern(toolchain: Toolchain) -> Arc<Binary> {
    open(&toolchain.build("symbols/modern.cpp").flags("-std=c++20").program().path)
}

fn filtered(tool: &str, names: &[&str]) -> Vec<String> {
    let text = System::HOST.command(tool).stdin(names.join("\n") + "\n").run().exits(0).stdout;
    text.lines().map(str::to_owned).collect()
}

/// The tools differ in where they put spaces.
fn squeezed(name: &str) -> String {
    name.replace("[abi:cxx11]", "").replace(' ', "")
}

per_toolchain!(names_agree_with_cxxfilt, [Gcc, Clang], |toolchain| {
    let binary = modern(toolchain);
    let names = Vec::from_iter(binary.symbols(&|name| name.starts_with("_Z")).iter().map(|symbol| symbol.name));
    let (gnu, llvm) = (filtered("c++filt", &names), filtered("llvm-cxxfilt-19", &names));
    let mut compared = 0;
    for ((name, gnu), llvm) in names.iter().zip(&gnu).zip(&llvm) {
        let is_own = name.starts_with("_ZN3own") || name.contains("11make_shared");
        // This c++filt is older than the way that clang writes constraints.
        let theirs = if gnu == name && is_own { llvm } else { gnu };
        if theirs == name {
            continue;
        }
        let ours = full_name(name);
        assert!(!ours.starts_with("_Z") && !short_name(name).starts_with("_Z"), "{name} stays mangled");
        // The tools each go their own way with a generic lambda's parameters, and with packs of values.
        if !theirs.contains("auto:") && !name.contains("Xsp") {
            // Only theirs has a return type.
            assert!(squeezed(theirs).contains(&squeezed(&ours)), "{name}\n{ours}\n{theirs}");
            compared += 1;
        }
    }
    assert!(compared > 300, "{compared}");
});

/// With clang, thunks have no lines, and the debug information gives each piece the coroutine's own name.
#[test]
fn thunks_and_pieces_of_coroutines_are_artificial() {
    let table = modern(Gcc).line_table(&|file| file.path.ends_with("modern.cpp"));
    let kinds = |part: &str| {
        let named = table.functions.iter().filter(|function| function.name.contains(part));
        let mut kinds = Vec::from_iter(named.map(|function| function.is_artificial));
        kinds.dedup();
        kinds
    };
    assert_eq!(kinds("thunk to "), [true]);
    assert_eq!(kinds("[clone .destroy]"), [true]);
    assert_eq!(kinds("own::chosen<"), [false]);
}
