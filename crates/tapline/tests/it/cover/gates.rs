//! A pull request's gate: code that is in no binary that ran, by `--objects` and by `--diff`.

use testkit::prelude::*;

use super::marks::functions;

const BILLING: &str = "int refund(int cents) {
    if (cents > 100)
        return cents - 5;
    return cents;
}
#ifndef ELSEWHERE
static int rate(void) {
    return 7;
}
int tax(void) { return rate(); }
#endif
";
const ADD: &str = "int add(int a, int b) {\n    return b + a;\n}\n// a comment\n";

/// A test program that runs all of `add.c`, beside a `billing.c` that it was not linked with.
fn project(toolchain: Toolchain) -> (Scratch, Artifact) {
    let dir = Scratch::new();
    dir.write("src/billing.c", BILLING);
    let test = dir.write("test.c", "int add(int, int);\nint main(void) { return add(1, 2) - 3; }\n");
    let program = toolchain.build(test).source(dir.write("src/add.c", ADD)).program();
    (dir, program)
}

fn adds(name: &str, first: u32, text: &str) -> String {
    let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
    format!("--- a/{name}\n+++ b/{name}\n@@ -{},0 +{first},{} @@\n{lines}", first - 1, text.lines().count())
}

per_toolchain!(added_functions_in_no_binary_are_missed, [Gcc, Pdb64], |toolchain| {
    let (dir, program) = project(toolchain);
    dir.write("pr.diff", adds("src/add.c", 2, "return b + a;") + &adds("src/billing.c", 1, BILLING));
    let cover = program.tapline("cover --diff pr.diff --fail-under 90").dir(&dir);
    let result = cover.clone().run().exits(24).result();
    assert_eq!((result.lines("add.c").hit, result.lines("billing.c").missed), (vec![2], vec![1, 2, 3, 4, 5]));
    cover.clone().option("--exclude", "billing.c").run().exits(0);

    // Afterwards, from a result that stays whole.
    program.tapline("cover").dir(&dir).run().exits(0);
    let report = toolchain.system().tapline("report tapline-report --diff pr.diff --fail-under 90").dir(&dir);
    assert_eq!(report.clone().run().exits(24).says("1 of 6 lines").result().files().len(), 2);
    report.arg("--exclude").arg("billing.c").run().exits(0);

    std::fs::remove_file(dir.join("src/billing.c")).unwrap();
    cover.run().exits(125).says("src/billing.c").says("--root");
});

per_toolchain!(a_diff_that_adds_no_code_passes, [Gcc, Pdb64], |toolchain| {
    let (dir, program) = project(toolchain);
    program.tapline("cover -o whole").dir(&dir).run().exits(0);
    for diff in [adds("src/add.c", 4, "// a comment"), adds("README", 1, "words"), String::new()] {
        dir.write("pr.diff", diff);
        program.tapline("cover --diff pr.diff --fail-under 90").dir(&dir).run().exits(0).says("adds no code");
        toolchain.system().tapline("report whole --diff pr.diff --fail-under 90").dir(&dir).run().exits(0);
    }
});

#[cfg(unix)]
#[test]
fn a_diff_does_not_excuse_a_program_without_debug_information() {
    let dir = Scratch::new();
    let program = Gcc.compile("cover/branches.c", "-g0");
    program.tapline("cover").option("--diff", dir.write("pr.diff", "")).run().exits(125).says("no debug information");
}

#[cfg(unix)]
per_toolchain!(archives_and_object_files_count_as_if_linked, [Gcc, Clang, Pdb64, Pdb32, Dwarf64], |toolchain| {
    let (dir, program) = project(toolchain);
    let linked = toolchain.build(dir.join("test.c")).source(dir.join("src/add.c")).source(dir.join("src/billing.c"));
    let expected = linked.program().tapline("cover").run().exits(0).result();
    let objects = toolchain.build(dir.join("src/add.c")).source(dir.join("src/billing.c")).objects();
    let objects =
        objects.iter().map(|path| dir.copy(path, std::path::Path::new("build").join(path.file_name().unwrap())));
    let objects = Vec::from_iter(objects);
    for (flags, name) in [("rc", "lib/full.a"), ("rcT", "lib/thin.a")] {
        dir.write("lib/README", "not an archive");
        System::Linux.command("llvm-ar-19").arg(flags).arg(name).args(&objects).dir(&dir).run().exits(0);
    }
    for glob in ["lib/full.a", "lib/thin.a", "*.o", "./build/bill*", "lib"] {
        let result =
            program.tapline("cover --fail-under 90").option("--objects", glob).dir(&dir).run().exits(24).result();
        assert_eq!(result.files(), expected.files(), "{glob}");
        assert_eq!(functions(&result, "billing.c"), functions(&expected, "billing.c"), "{glob}");
    }
    program.tapline("cover --objects *.lib").dir(&dir).run().exits(125).says("--objects *.lib: it matches no");
    let archive = std::fs::read(dir.join("lib/full.a")).unwrap();
    dir.write("lib/full.a", &archive[..archive.len() - 100]);
    program.tapline("cover --objects lib/full.a").dir(&dir).run().exits(125).says("full.a").says("truncated");
});

per_toolchain!(a_program_that_never_ran_counts_once_it_is_named, [Gcc, Pdb64], |toolchain| {
    let (dir, program) = project(toolchain);
    let tool =
        toolchain.compile(dir.write("tool.c", "int main(int count, char **words) {\n    return count;\n}\n"), "");
    let cover = program.tapline("cover").option("--objects", &tool).option("--objects", &program);
    let result = cover.run().exits(0).result();
    assert!(result.lines("tool.c").hit.is_empty() && result.lines("tool.c").missed.contains(&2));
    assert_eq!((result.lines("add.c").missed, result.file_entries("add.c").len()), (vec![], 1));
});

per_toolchain!(an_include_that_matches_nothing_is_named, [Gcc, Pdb64], |toolchain| {
    let (dir, program) = project(toolchain);
    let run = program.tapline("cover --include add.c --include billing.c").dir(&dir).run().exits(0);
    assert_eq!(run.says("--include billing.c: matches no source").result().gaps("source").len(), 1);
});

const UNUSED: &str = "struct Items {};
struct Options {
    int (*retry)(int) = [](int tries) {
        return tries + 1;
    };
};
inline int size(Items items = {}) {
    return 1;
}
#if defined(__linux__) || defined(_WIN32)
inline int here() {
    return 2;
}
#endif
#ifdef __APPLE__
inline int elsewhere() {
    return 3;
}
#endif
#ifdef FEATURE
inline int perhaps() {
    return 4;
}
#endif
";

/// Runs the gate, during a run and afterwards, on a diff that adds one line of `name`.
fn gate(program: &Artifact, toolchain: Toolchain, dir: &Scratch, name: &str, line: u32, code: i32, words: &str) {
    dir.write("pr.diff", adds(name, line, "text"));
    program.tapline("cover -o whole").dir(dir).run().exits(0);
    program.tapline("cover --diff pr.diff --fail-under 100").dir(dir).run().exits(code).says(words);
    toolchain.system().tapline("report whole --diff pr.diff --fail-under 100").dir(dir).run().exits(code).says(words);
}

per_toolchain!(added_code_never_passes_for_no_code, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    dir.write("unused.h", UNUSED);
    dir.write("unbuilt.c", "int broken(void) {\n    return 5 + + ) ( ;\n}\n");
    let program = toolchain.compile(dir.write("main.cpp", "#include \"unused.h\"\nint main() { return 0; }\n"), "");
    for (line, code, words) in [
        (4, 24, "0 of 1"),
        (8, 24, "0 of 1"),
        (12, 24, "0 of 1"),
        (17, 0, "adds no code, so"),
        (22, 0, "no binary shows to have been compiled, so they are not counted: 22"),
    ] {
        gate(&program, toolchain, &dir, "unused.h", line, code, words);
    }
    gate(&program, toolchain, &dir, "unbuilt.c", 2, 125, "do not parse: 2");
});

per_toolchain!(a_source_that_changed_since_the_build_is_not_judged, [Gcc, Pdb64], |toolchain| {
    let (dir, program) = project(toolchain);
    dir.write("src/add.c", format!("\n{ADD}"));
    gate(&program, toolchain, &dir, "src/add.c", 2, 125, "has changed since the build");
});

#[cfg(unix)]
#[test]
fn a_mistyped_include_does_not_pass_the_gate() {
    let (dir, program) = project(Gcc);
    dir.write("pr.diff", adds("src/billing.c", 1, BILLING));
    program.tapline("cover -o whole").dir(&dir).run().exits(0);
    let report = System::Linux.tapline("report whole --diff pr.diff --fail-under 100 --include srcc");
    report.dir(&dir).run().exits(125).says("--include srcc: matches no source");
}

#[cfg(unix)]
#[test]
fn an_archive_for_link_time_optimization_names_its_sources() {
    let (dir, program) = project(Gcc);
    System::Linux.command("gcc").args(["-g", "-O2", "-flto", "-c", "src/billing.c"]).dir(&dir).run().exits(0);
    System::Linux.command("llvm-ar-19").args(["rcS", "lto.a", "billing.o"]).dir(&dir).run().exits(0);
    let result = program.tapline("cover --objects lto.a").dir(&dir).run().exits(0).result();
    assert_eq!(result.lines("billing.c").missed, [1, 2, 3, 4, 5]);
}

const CLAMP: &str = "__attribute__((noinline)) int clamp(int x, int y) {
    if (x > 100)
        y = 100;
    return y * 3;
}
int main(int count, char **words) {
    return clamp(count, count) - 3;
}
";

#[cfg(unix)]
per_toolchain!(an_arm_that_the_optimizer_runs_in_any_case_is_not_hit, [Gcc, Clang], |toolchain| {
    let dir = Scratch::new();
    let program = toolchain.compile(dir.write("clamp.c", CLAMP), "-O2");
    gate(&program, toolchain, &dir, "clamp.c", 3, 125, "only lines without code of their own");
});
