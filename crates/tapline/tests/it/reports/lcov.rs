//! LCOV exports, given to both lcov 1 and lcov 2 with no option that makes them lenient.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tapline_model::{Ratio, Totals};
use testkit::prelude::*;

const EXPORT: &str = "tapline-report/lcov.info";

/// The folders of the two versions' programs.
static VERSIONS: LazyLock<[PathBuf; 2]> =
    LazyLock::new(|| ["/usr/bin".into(), testkit::setup::lcov::install().unwrap()]);

fn totals(dir: &Scratch) -> Totals {
    tapline_report::load(&dir.join("tapline-report/result.json")).unwrap().coverage.unwrap().totals()
}

/// Runs `words` with each version, and checks the totals that it prints.
#[track_caller]
fn assert_counts(dir: &Scratch, words: &str, expected: &[(Ratio, &str)]) {
    let (program, arguments) = words.split_once(' ').unwrap();
    for (folder, branches) in VERSIONS.iter().zip(["--rc=lcov_branch_coverage=1", "--branch-coverage"]) {
        let branches = if program == "genhtml" { "--branch-coverage" } else { branches };
        let command = System::Linux.command(folder.join(program)).arg(branches).args(arguments.split(' '));
        let run = command.dir(dir).run().exits(0);
        for (Ratio { covered, total }, noun) in expected.iter().filter(|(ratio, _)| ratio.total > 0) {
            let count = format!("({covered} of {total} {noun}");
            assert!(run.stdout.contains(&count) || run.stderr.contains(&count), "no {count}\n{run}");
        }
    }
}

#[track_caller]
fn assert_read_as(dir: &Scratch, totals: Totals) {
    let expected = [(totals.lines, "line"), (totals.functions, "function"), (totals.branches, "branch")];
    assert!(totals.lines.total > 0);
    assert_counts(dir, &format!("genhtml -o pages {EXPORT}"), &expected);
    assert_counts(dir, &format!("lcov --summary {EXPORT}"), &expected);
    assert_counts(dir, &format!("lcov -a {EXPORT} -a {EXPORT} -o twice.info"), &expected);
}

/// The totals are tapline's, but for the ways that the export owns up to adding.
#[track_caller]
fn assert_read_alike(dir: &Scratch) {
    let (mut totals, export) = (totals(dir), dir.read(EXPORT));
    let added = export.matches("#the LCOV export adds a taken way").count() as u64;
    totals.branches += Ratio { covered: added, total: added };
    assert_read_as(dir, totals);
}

/// The source is built in the folder of the run, so that its path in the export suits Linux even if it ran on Windows.
fn build(toolchain: Toolchain, path: &str, flags: &str) -> (Scratch, Artifact) {
    let dir = Scratch::new();
    let program = toolchain.build(dir.copy(source(path), source(path).file_name().unwrap())).flags(flags).program();
    (dir, program)
}

fn cover(toolchain: Toolchain, path: &str, flags: &str) -> Scratch {
    let (dir, program) = build(toolchain, path, flags);
    program.tapline("cover --export lcov").dir(&dir).run().exits(0);
    dir
}

per_toolchain!(a_function_that_never_ran_may_stand_before_one_that_did, [Gcc, Pdb64], |toolchain| {
    let dir = cover(toolchain, "reports/function_range.c", "-O0");
    assert_read_as(&dir, totals(&dir));
});

#[test]
fn a_line_may_run_without_its_branches() {
    let dir = cover(Gcc, "reports/unrun_branch.cpp", "-O0");
    let mut totals = totals(&dir);
    assert!(totals.branches.total > 0 && totals.branches.covered == 0 && totals.lines.missed() == 0);
    // The file has no taken way beside which those branches could be listed.
    totals.branches += Ratio { covered: 1, total: 1 };
    assert_read_as(&dir, totals);
    assert!(dir.read(EXPORT).contains("adds a taken way to line 5 of unrun_branch.cpp"));
}

#[test]
fn a_source_that_does_not_exist_is_left_out_and_named() {
    let (dir, program) = (Scratch::new(), "reports/absent_source.c");
    // `#line` names its files from the folder of the compiler.
    dir.copy(source(program), "absent_source.c");
    System::Linux.command("gcc").args(["-g", "absent_source.c", "-o", "app"]).dir(&dir).run().exits(0);
    let run = System::Linux.tapline("cover --export lcov -- ./app").dir(&dir).run().exits(0).says("grammar.y");
    assert!(dir.read(EXPORT).starts_with("#grammar.y does not exist, so the LCOV export leaves it out\n"));
    let mut totals = totals(&dir);
    let absent = run.result().lines("grammar.y").hit.len() as u64;
    totals.lines = Ratio { covered: totals.lines.covered - absent, total: totals.lines.total - absent };
    assert_read_as(&dir, totals);
}

per_toolchain!([Gcc, Clang, Pdb64], templates_and_lambdas, { unoptimized: "-O0", optimized: "-O2" });

fn templates_and_lambdas(toolchain: Toolchain, flags: &str) {
    let (dir, program) = build(toolchain, "reports/nested.cpp", flags);
    program.tapline("cover --export lcov -o more").arg("more").dir(&dir).run().exits(0);
    program.tapline("cover --export lcov").dir(&dir).run().exits(0);
    assert_read_alike(&dir);

    dir.copy(dir.join(EXPORT), "less.info");
    let missed = Results::read(dir.join("tapline-report/result.json")).lines("nested.cpp").missed;
    let merged = toolchain.system().tapline("report tapline-report more --export lcov").dir(&dir).run().exits(0);
    assert_read_alike(&dir);
    // LCOV cannot say that a line has no code, so one that is missed in the other run stays missed.
    let (mut lines, without_code) =
        (totals(&dir).lines, &merged.result().file_entries("nested.cpp")[0]["optimized_out"].clone());
    lines.total +=
        missed.iter().filter(|&&line| without_code.as_array().is_some_and(|it| it.contains(&line.into()))).count()
            as u64;
    assert_counts(&dir, "lcov -a less.info -a more/lcov.info -o both.info", &[(lines, "line")]);
}

#[test]
fn results_of_different_builds_can_be_merged() {
    let (dir, _) = build(Gcc, "reports/nested.cpp", "-O0");
    for (toolchain, flags, folder) in [(Gcc, "-O0", "a"), (Gcc, "-O2", "b"), (Clang, "-O0", "c")] {
        let program = toolchain.build(dir.join("nested.cpp")).flags(flags).program();
        program.tapline("cover").option("-o", folder).dir(&dir).run().exits(0);
    }
    System::Linux.tapline("report a b c --export lcov").dir(&dir).run().exits(0);
    assert_read_alike(&dir);
}

#[test]
fn rust_with_closures() {
    assert_read_alike(&cover(Rustc, "cover/tour.rs", ""));
}

#[test]
fn lua_optimized() {
    let lua = Upstream::Lua.program(Gcc, "-O2").tapline("cover --include *.c --export lcov");
    assert_read_alike(&lua.arg(Upstream::Lua.script()).run().exits(0).dir);
}

/// Optimizers and merges can give any mixture of hit and missed lines, functions and ways.
#[test]
fn any_result_is_accepted() {
    let (dir, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let files: Vec<_> = (0..150).map(|number| random_file(&dir, number, &mut random)).collect();
    dir.write(
        "random.json",
        json!({ "format": 1, "coverage": { "modules": [{ "path": "app", "files": files }] } }).to_string(),
    );
    System::Linux.tapline("report random.json --export lcov").dir(&dir).run().exits(0);
    assert_read_alike(&dir);
}

fn random_file(dir: &Scratch, number: usize, random: &mut fastrand::Rng) -> Value {
    const LINES: u32 = 10;
    const NAMES: [&str; 5] =
        ["f", "g(int, int)", "f::{lambda()#1}::operator()() const", "f::$_0::operator()", "h<f::{lambda()#1}>()"];
    let path = dir.write(format!("{number}.{}", ["c", "cpp", "h", "rs"][number % 4]), ";\n".repeat(LINES as usize));
    let sure_hit = random.u32(1..=LINES);
    let states: Vec<_> = (1..=LINES).map(|line| (line, if line == sure_hit { 0 } else { random.u8(..4) })).collect();
    let lines = |wanted: &[u8]| Vec::from_iter(states.iter().filter(|it| wanted.contains(&it.1)).map(|it| it.0));
    let functions = Vec::from_iter((0..random.usize(..7)).map(|_| {
        let line = random.u32(1..=LINES);
        let end_line = random.bool().then(|| random.u32(line..=LINES));
        json!({ "name": random.choice(NAMES), "line": line, "end_line": end_line, "hit": random.bool() })
    }));
    let branches = Vec::from_iter((0..random.usize(..4)).map(|index| {
        let ways = Vec::from_iter((0..random.usize(1..4)).map(|_| random.choice(["taken", "not-taken", "unmeasured"])));
        json!({ "line": random.u32(1..=LINES), "index": index, "ways": ways })
    }));
    json!({ "path": path, "hit": lines(&[0]), "missed": lines(&[1, 2]), "functions": functions, "branches": branches })
}
