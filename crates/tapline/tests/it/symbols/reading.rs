//! What every toolchain's binaries yield alike.

use super::*;

per_toolchain!(names_and_lines_read_alike, [Gcc, Clang, Static, Pdb64, Pdb32, Dwarf64, Dwarf32], |toolchain| {
    assert_is_shop(&open(&shop(toolchain, "").path));
});

per_toolchain!(an_import_is_named_but_is_no_definition, [Gcc, Pdb64, Pdb32, Dwarf64, Dwarf32], |toolchain| {
    let binary = open(&shop(toolchain, "").path);
    let symbols = binary.symbols(&|name| name == "malloc" || name == "main");
    assert_eq!(symbols.iter().map(|symbol| symbol.name).collect::<Vec<_>>(), ["main"]);
    assert_eq!(binary.callee_name(symbols[0].rva), Some("main"));

    let mut code = binary.code_ranges().iter().flat_map(|range| range.start.0..range.end.0);
    assert!(code.any(|rva| binary.callee_name(Rva(rva)) == Some("malloc")));
});

#[cfg(unix)]
#[test]
fn copies_share_their_parts_only_if_they_are_identical() {
    let scratch = Scratch::new();
    let program = shop(Gcc, "");
    let (copy, stripped) = (scratch.copy(&program.path, "copy"), scratch.copy(&program.path, "stripped"));
    tool(&scratch, "strip stripped");
    let library = library(&[]);
    let [stripped, first, second] = [&stripped, &program.path, &copy].map(|path| library.open_path(path).unwrap());

    assert_eq!(stripped.build_id(), first.build_id());
    assert!(stripped.debug_info().is_none() && !stripped.has_symbol_table());
    assert_is_shop(&first);
    assert_eq!(second.path(), copy);
    assert!(std::ptr::eq(first.unwind_rows(), second.unwind_rows()));
    assert!(Arc::ptr_eq(&second, &library.open_path(&copy).unwrap()));
}

per_toolchain!(rust_names_have_no_hashes, [Rustc, RustcPdb], |toolchain| {
    let program = toolchain.compile("symbols/till.rs", "");
    let binary = open(&program.path);
    let table = own_lines(&binary);
    assert!(table.files.iter().all(|file| file.path.ends_with("till.rs")), "{:?}", table.files);
    assert!(table.functions.iter().all(|function| !function.is_optimized));
    assert!(table.functions.iter().any(|function| function.name == "till::main"), "{:?}", table.functions);
    let frames = binary.symbolize(addresses_of(&table, "till.rs", program.line("take"))[0]);
    assert_eq!(frames.last().unwrap().function.as_deref(), Some("till::shop::take"));
});
