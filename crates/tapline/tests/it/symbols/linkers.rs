//! What compilers and linkers make of functions: dropped, folded, undescribed, optimized, entered by exceptions.

use testkit::marked_lines;

use super::*;

fn has_line(table: &LineTable, marker: &str) -> bool {
    marked_lines("symbols/dropped.c", marker).iter().any(|&line| !addresses_of(table, "dropped.c", line).is_empty())
}

#[test]
fn a_dropped_function_has_no_rows() {
    let builds = [(Gcc, "-fuse-ld=bfd"), (Gcc, "-fuse-ld=gold"), (Clang, "-fuse-ld=lld"), (Pdb64, "")];
    for (toolchain, linker) in builds {
        let program =
            toolchain.compile("symbols/dropped.c", &format!("-ffunction-sections -Wl,--gc-sections {linker}"));
        let binary = open(&program.path);
        let table = own_lines(&binary);
        let names: Vec<_> = table.functions.iter().map(|function| function.name.as_str()).collect();
        assert_eq!(names, ["left", "right", "main"], "{toolchain:?} {linker}");
        assert!(has_line(&table, "kept") && has_line(&table, "folded") && !has_line(&table, "dropped"));
        for function in &table.functions {
            assert_eq!(binary.symbolize(function.entry + 1)[0].function.as_ref(), Some(&function.name));
        }
    }
}

#[test]
fn folded_functions_are_left_out_by_name() {
    let scratch = Scratch::new();
    for program in [
        Gcc.compile("symbols/dropped.c", "-ffunction-sections -Wl,--icf=all -fuse-ld=gold").path,
        Clang.compile("symbols/dropped.c", "-ffunction-sections -Wl,--icf=all -fuse-ld=lld").path,
        for_microsoft(&scratch, "x86_64", "dropped.c", "-ffunction-sections /opt:icf"),
    ] {
        let binary = open(&program);
        let table = own_lines(&binary);
        assert!(has_line(&table, "kept") && !has_line(&table, "folded"), "{program:?}: {table:?}");
        assert!(gaps(&binary).contains("the linker folded"), "{program:?}");
    }
}

per_toolchain!(assembly_has_functions, [Gcc, Clang], |toolchain| {
    let program = toolchain.compile("symbols/plain.s", "");
    let table = own_lines(&open(&program.path));
    let found = table.functions.iter().map(|function| (function.name.as_str(), function.rows[0].place.unwrap().line));
    assert_eq!(found.collect::<Vec<_>>(), ["main", "helper"].map(|name| (name, program.line(name))));
});

per_toolchain!(optimization_is_noticed, [Gcc, Clang, Pdb64, Dwarf64], |toolchain| {
    let table = own_lines(&open(&shop(toolchain, "-O2").path));
    assert!(table.functions.len() > 3 && table.functions.iter().all(|function| function.is_optimized), "{table:?}");
});

/// Each handler's line must lie at or behind a landing pad of its own function, and the others must have none.
#[track_caller]
fn assert_has_pads(binary: &Binary, handlers: &[u32]) {
    let table = own_lines(binary);
    for &line in handlers {
        let rva = addresses_of(&table, "pads.cpp", line)[0];
        let owner =
            table.functions.iter().find(|function| function.ranges.iter().any(|range| range.contains(&rva))).unwrap();
        assert!(owner.landing_pads.iter().any(|&pad| pad > owner.entry && pad <= rva), "line {line} in {owner:?}");
    }
    assert!(table.functions.iter().find(|function| function.name == "main").unwrap().landing_pads.is_empty());
}

per_toolchain!(landing_pads_come_from_the_lsda, [Gcc, Clang, Pdb64, Dwarf64, Dwarf32], |toolchain| {
    let program = toolchain.compile("symbols/pads.cpp", "");
    assert_has_pads(&open(&program.path), &program.lines("catch")[..1]);
});

#[test]
fn landing_pads_come_from_microsoft_s_tables() {
    for machine in ["x86_64", "i686"] {
        let scratch = Scratch::new();
        assert_has_pads(
            &open(&for_microsoft(&scratch, machine, "pads.cpp", "-O0")),
            &marked_lines("symbols/pads.cpp", "catch"),
        );
    }
}
