//! Untested code is missed wherever it went: into the compiler's functions, out of the link, or nowhere at all.

use serde_json::json;
use testkit::prelude::*;

use super::marks::{assert_as_marked, assert_only_marked_ways, functions, run_unharmed};

fn assert_fails_the_gate(toolchain: Toolchain, (name, flags): (&str, &str)) {
    let program = toolchain.compile(format!("cover/{name}"), flags);
    let result = program.tapline("cover --export lcov --fail-under 100").run().exits(24).result();
    assert_as_marked(&result, name);
    assert_only_marked_ways(&result, name);
    assert_eq!(result.json["gaps"], json!([]));
}

per_toolchain!([Gcc, Clang, Pdb64, Dwarf64], assert_fails_the_gate, {
    the_body_of_a_coroutine: ("coroutine.cpp", "-std=c++20"),
    an_unused_inline_function: ("unused_inline.cpp", ""),
    a_function_that_the_linker_dropped: ("gc_sections.c", "-ffunction-sections -Wl,--gc-sections"),
    members_templates_and_lambdas: ("absent.cpp", "-std=c++20"),
});
per_toolchain!([Gcc, Clang, Dwarf64], assert_fails_the_gate, { a_parallel_loop: ("openmp.c", "-fopenmp") });
per_toolchain!([Rustc, RustcPdb], assert_fails_the_gate, { an_unused_rust_function: ("untested.rs", "--test") });

#[cfg(unix)]
per_toolchain!(every_linker_drops_the_same_lines, [Gcc, Clang], |toolchain| {
    let lines = |flags: &str| run_unharmed(&toolchain.compile("cover/gc_sections.c", flags), "cover", &[]).files();
    for linker in ["bfd", "gold", "lld"] {
        let flags = format!("-ffunction-sections -Wl,--gc-sections -fuse-ld={linker} -B/usr/lib/llvm-19/bin");
        assert_eq!(lines(&flags), lines(""), "{linker}");
    }
});

per_toolchain!(a_header_that_left_no_trace_is_found_by_its_include, [Gcc, Clang, Pdb64], |toolchain| {
    let program = toolchain.compile("cover/absent.cpp", "-std=c++20");
    for words in ["cover", "cover --include absent.h"] {
        assert_as_marked(&run_unharmed(&program, words, &[]), "absent.h");
    }
});

per_toolchain!(rust_modules_that_left_no_trace_are_found, [Rustc, RustcPdb], |toolchain| {
    let dir = Scratch::new();
    dir.write("src/used.rs", "pub fn one() -> u32 {\n    1\n}\n#[test]\nfn runs() {\n    one();\n}\n");
    dir.write("src/billing/mod.rs", "pub mod tax;\npub async fn pay() {\n    tax::rate();\n}\n");
    dir.write(
        "src/billing/tax.rs",
        "pub fn rate() -> u32 {\n    std::process::id()\n}\n#[cfg(any())]\nfn elsewhere() {}\n",
    );
    dir.write("src/foreign.rs", "pub fn other_system() {}\n");
    let root = dir.write("src/lib.rs", "pub fn first() {}\nmod used;\npub mod billing;\n#[cfg(any())]\nmod foreign;\n");
    let result = toolchain.compile(root, "--test").tapline("cover --export lcov").run().exits(0).result();
    let missed = ["lib.rs", "used.rs", "mod.rs", "tax.rs"].map(|name| result.lines(name).missed);
    assert_eq!(missed, [vec![1], vec![], vec![2, 3, 4], vec![1, 2, 3]]);
    assert!(result.file_entries("foreign.rs").is_empty());
});

per_toolchain!(a_function_that_does_not_parse_is_named_and_not_missed, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    let text = "#define PLUS(a) + a\nstatic inline int odd(int n) { return n PLUS(1) PLUS(2); }\nint main(void) { return 0; }\n";
    let run = toolchain.compile(dir.write("odd.c", text), "").tapline("cover --fail-under 100").run().exits(0);
    run.says("do not parse: see line 2");
});

const HEADER: &str = "inline int half(int n) {\n    int result =\n        n / 2;\n    return result;\n}\n";

per_toolchain!(lines_read_from_the_source_give_way_to_a_build_that_has_code, [Gcc, Clang, Pdb64], |toolchain| {
    let dir = Scratch::new();
    dir.write("half.h", HEADER);
    let results = [("unused", "0"), ("used", "half(0)")].map(|(name, value)| {
        let source =
            dir.write(format!("{name}.cpp"), format!("#include \"half.h\"\nint main() {{ return {value}; }}\n"));
        toolchain.compile(source, "").tapline("cover").option("-o", name).dir(&dir).run().exits(0);
        Results::read(dir.join(name).join("result.json"))
    });
    assert_eq!(results[0].lines("half.h").missed, [1, 2, 4, 5]);
    let merged = toolchain.system().tapline("report unused used --fail-under 100").dir(&dir).run().exits(0).result();
    assert_eq!(merged.lines("half.h"), results[1].lines("half.h"));
    assert_eq!(functions(&merged, "half.h"), [("half(int)".into(), 1, true)]);
});

per_toolchain!(occ_counts_only_code_that_is_in_a_binary, [Gcc, Pdb64], |toolchain| {
    let program = toolchain.compile("cover/unused_inline.cpp", "");
    let run = program.tapline("occ --sources unused_inline --export_type cobertura:out.xml").run().exits(0);
    let export = run.dir.read("out.xml");
    assert!(export.contains(r#"lines-covered="1" lines-valid="1""#), "{export}");
});

#[cfg(unix)]
#[test]
fn a_folded_destructor_that_ran_is_not_missed() {
    let program = Gcc.compile("cover/folded_destructor.cpp", "-ffunction-sections -fuse-ld=gold -Wl,--icf=all");
    let result = run_unharmed(&program, "cover", &[]);
    assert_as_marked(&result, "folded_destructor.cpp");
    assert!(functions(&result, "folded_destructor.cpp").iter().all(|function| function.2));
}

per_toolchain!(a_thunk_is_no_function, [Gcc, Clang, Pdb64, Dwarf32], |toolchain| {
    let result = run_unharmed(&toolchain.compile("cover/thunk.cpp", ""), "cover --fail-under 100", &[]);
    let names = functions(&result, "thunk.cpp").into_iter().map(|(name, _, hit)| (name, hit));
    assert_eq!(Vec::from_iter(names), ["File::read()", "File::write()", "main"].map(|name| (name.into(), true)));
});
