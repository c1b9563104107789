//! Which modules, files and lines count.

use super::*;

fn measure(toolchain: Toolchain, words: &str) -> Cobertura {
    Cobertura::of(&occ(&tests(toolchain), words).run().exits(EXIT_CODE))
}

per_toolchain!(patterns_match_any_part_in_any_case, [Gcc, Pdb64], |toolchain| {
    let sources = r"--sources COMPAT\src\*.C --sources=compat/src/x/../shared";
    let names = measure(toolchain, &format!("{sources} --excluded_sources Helper.c")).names();
    assert_eq!(names, ["helper/shared.h", "tests/shared.h", "tests/tests.c"]);
    let names = measure(toolchain, &format!("{sources} --excluded_modules HELPER.")).names();
    assert_eq!(names, ["tests/shared.h", "tests/tests.c"]);
});

per_toolchain!(only_the_named_modules_count, [Gcc, Pdb64], |toolchain| {
    let run = tests(toolchain).tapline("occ --modules HEL*R. --sources compat --export_type cobertura:c.xml").run();
    assert_eq!(Cobertura::of(&run.exits(EXIT_CODE)).names(), ["helper/helper.c", "helper/shared.h"]);
});

per_toolchain!(an_empty_selection_only_warns, [Gcc, Pdb64], |toolchain| {
    let run = occ(&tests(toolchain), "--sources te?ts").run().exits(EXIT_CODE).says("no line was measured");
    assert!(Cobertura::of(&run).0.contains(r#"lines-valid="0""#));
});

per_toolchain!(a_shared_file_is_united_unless_told_not_to, [Gcc, Pdb64], |toolchain| {
    let united = measure(toolchain, "--sources shared.h");
    assert_eq!(united.lines("tests/shared.h"), united.lines("helper/shared.h"));
    assert_eq!(united.lines("tests/shared.h").missed, [0; 0]);

    let apart = measure(toolchain, "--sources shared.h --no_aggregate_by_file");
    assert_eq!(apart.lines("tests/shared.h").missed, [line("shared.h", "negative")]);
    assert_eq!(apart.lines("helper/shared.h").missed, [line("shared.h", "positive")]);
});

per_toolchain!(a_regex_must_match_the_whole_line, [Gcc, Pdb64], |toolchain| {
    let xml = measure(
        toolchain,
        r"--excluded_line_regex \s*int\ssum.* --excluded_line_regex @end --excluded_line_regex .*@child",
    );
    assert_eq!(
        ["always", "end", "child", "write"].map(|marker| xml.ran(marker)),
        [None, Some(true), None, Some(false)]
    );
});

per_toolchain!(a_diff_keeps_the_lines_that_it_adds, [Gcc, Pdb64], |toolchain| {
    let adding = |name: &str, line| format!("--- a/{name}\n+++ b/{name}\n@@ -{},0 +{line} @@\n+x\n", line - 1);
    let (dir, write, helper) = (Scratch::new(), line("tests.c", "write"), line("helper.c", "helper"));
    dir.write("by suffix.diff", as_powershell_saves(&(adding("SRC/tests.c", write) + &adding("gone.c", 1))));
    dir.write("by root.diff", adding("src/helper.c", helper));
    let with_root = format!("by root.diff?{}", toolchain.system().path(source("compat")));
    let tool =
        occ(&tests(toolchain), "").option("--unified_diff", "by suffix.diff").option("--unified_diff", with_root);
    let xml = Cobertura::of(&tool.dir(&dir).run().exits(EXIT_CODE).says("gone.c"));
    let expected = [
        ("helper/helper.c".into(), Lines { hit: vec![helper], missed: vec![] }),
        ("tests/tests.c".into(), Lines { hit: vec![], missed: vec![write] }),
    ];
    assert_eq!(xml.classes(), expected);
});

per_toolchain!(a_name_in_a_diff_that_fits_two_files_needs_a_root, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    let one = dir.write("one/part.c", "int two(void);\nint main(void) { return two(); }\n");
    let two = dir.write("two/part.c", "\nint two(void) { return 0; }\n");
    let program = toolchain.build(one).source(two).name("tests").program();
    dir.write("change.diff", "--- a/part.c\n+++ b/part.c\n@@ -1,0 +2 @@\n+x\n");
    let run = |diff: &str| occ(&program, "").option("--unified_diff", diff).dir(&dir).run();
    run("change.diff").exits(OWN_FAILURE).says("part.c in change.diff could be any of");

    let xml = Cobertura::of(&run("change.diff?two").exits(0));
    assert_eq!(xml.classes(), [("tests/part.c".into(), Lines { hit: vec![2], missed: vec![] })]);
    assert!(between(&xml.0, "filename=\"", "\"").replace('\\', "/").ends_with("two/part.c"));
});

per_toolchain!(the_first_substitution_applies_before_the_patterns, [Gcc, Pdb64], |toolchain| {
    let (system, dir) = (toolchain.system(), Scratch::new());
    dir.copy(source("compat/src/tests.c"), "moved here/tests.c");
    // As the compiler recorded it, which has no drive when it ran on Linux.
    let built_in = System::HOST.path(source("compat/src")).to_uppercase();

    let mut tool = occ(&tests(toolchain), "").option("--sources", "./moved here/tests").dir(&dir);
    for folder in ["moved here", "elsewhere"] {
        tool = tool.option("--substitute_pdb_source_path", format!("{built_in}?{}", system.path(dir.join(folder))));
    }
    let xml = Cobertura::of(&tool.run().exits(EXIT_CODE));
    assert_eq!((xml.names(), xml.ran("always")), (vec!["tests/tests.c".into()], Some(true)));
    assert!(between(&xml.0, "filename=\"", "\"").contains("moved here"));
});

per_toolchain!(an_optimized_build_runs_unharmed, [Gcc, Pdb64], |toolchain| {
    let program = toolchain.build("compat/src/tests.c").source("compat/src/helper.c").flags("-O2").program();
    let run = occ(&program, "--optimized_build").run().exits(EXIT_CODE);
    assert_eq!(Cobertura::of(&run).ran("always"), Some(true));
});
