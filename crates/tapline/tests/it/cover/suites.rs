//! Whole test suites, run by their own tools.

use testkit::prelude::*;

use super::marks::assert_as_marked;

/// Two programs that share `shared_part.c`.
fn programs(toolchain: Toolchain) -> [String; 2] {
    [("parent", "-DWHO=1"), ("child", "-DWHO=2")].map(|(name, who)| {
        let build = toolchain.build("cover/family.c").source("cover/shared_part.c");
        toolchain.system().path(build.name(name).flags(who).program().path)
    })
}

#[test]
fn ctest_gives_one_view_of_a_shared_source() {
    let ([parent, child], dir) = (programs(Gcc), Scratch::new());
    let tests = format!(
        "add_test(one {parent} none 0)\nadd_test(two {child})\nset_tests_properties(two PROPERTIES WILL_FAIL ON)\n"
    );
    dir.write("CTestTestfile.cmake", tests);
    let result = System::Linux.tapline("cover --export lcov -- ctest -j2").dir(&dir).run().exits(0).result();
    assert_as_marked(&result, "shared_part.c");
    assert_eq!(result.json["gaps"], serde_json::json!([]));
}

#[test]
fn a_batch_file_gives_one_view_of_programs_of_both_bitnesses() {
    let ([parent, _], [_, child], dir) = (programs(Pdb64), programs(Pdb32), Scratch::new());
    dir.write("suite.cmd", format!("@\"{parent}\" none 0\r\n@\"{child}\"\r\n@exit /b %errorlevel%\r\n"));
    let result = System::Windows.tapline("cover --export lcov -- suite.cmd").dir(&dir).run().exits(20).result();
    assert_as_marked(&result, "shared_part.c");
    assert_eq!(result.json["gaps"], serde_json::json!([]));
}

#[test]
fn make_check_covers_what_it_builds() {
    let (dir, sources) = (Scratch::new(), source("cover"));
    let rules = format!(
        "check: test1 test2\n\t./test1 none 0\n\t./test2 | cat\n\
         test%:\n\tgcc -g -DWHO=$* -I{0}/../include {0}/family.c {0}/shared_part.c -o $@\n",
        sources.display()
    );
    dir.write("Makefile", rules);
    let result = System::Linux.tapline("cover --export lcov -- make -j2 check").dir(&dir).run().exits(0).result();
    assert_as_marked(&result, "shared_part.c");
    assert_eq!(result.json["gaps"], serde_json::json!([]));
}

#[test]
fn cargo_test_unites_unit_and_integration_tests() {
    let dir = Scratch::new();
    dir.write("Cargo.toml", "[package]\nname = \"sample\"\nedition = \"2024\"\n[lib]\ndoctest = false\n[workspace]\n");
    let library = "pub fn pick(n: u32) -> u32 {\nmatch n {\n0 => 10,\n1 => 11,\n_ => 12,\n}\n}\n#[test]\nfn zero() { assert!(pick(0) == 10); }\n";
    dir.write("src/lib.rs", library);
    dir.write("tests/one.rs", "#[test]\nfn one() { assert!(sample::pick(1) == 11); }\n");
    let cover = System::Linux.tapline("cover --export lcov -- cargo test --offline --target-dir target").dir(&dir);
    let result = cover.run().exits(0).result();
    assert_eq!(result.files().len(), 2, "{:?}", result.files().keys());
    let lines = result.lines("lib.rs");
    assert!(lines.hit.contains(&3) && lines.hit.contains(&4) && lines.missed == [5], "{lines:?}");
    assert_eq!(result.json["gaps"], serde_json::json!([]));
}
