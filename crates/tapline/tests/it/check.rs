//! `tapline check`: both engines in one run.

use std::collections::BTreeSet;
use std::path::Path;

use testkit::prelude::*;
use testkit::{Arg, Site};

const ARENA: &str = "--custom-allocator alloc:arena_alloc(size) --custom-allocator free:arena_free(ptr)";

/// Runs all three commands, and returns the run of `check`.
fn check_agrees_with_separate_runs(program: &Artifact, leak_options: &str, arguments: &[&dyn Arg]) -> Run {
    let run = |command: &str| program.tapline(command.trim()).args(arguments).run();
    let check = run(&format!("check {leak_options}")).exits(23);
    let (leaks, cover) = (run(&format!("leaks {leak_options}")).exits(23), run("cover").exits(0));
    assert_eq!((&check.stdout, &check.stdout), (&leaks.stdout, &cover.stdout));

    let sites = |run: &Run| -> BTreeSet<_> {
        let describe = |site: &Site| (site.stack_id.clone(), format!("{:?}", site.kind), site.blocks, site.bytes);
        run.result().sites.iter().map(describe).collect()
    };
    assert_eq!(sites(&check), sites(&leaks));
    let (both, alone) = (check.result(), cover.result());
    assert_eq!(both.files(), alone.files());
    for path in alone.files().keys() {
        for (with, without) in both.file_entries(path).iter().zip(alone.file_entries(path)) {
            assert_eq!((&with["functions"], &with["branches"]), (&without["functions"], &without["branches"]));
        }
    }
    check
}

/// Each site's line, and whether it ran.
fn allocation_sites(result: &Results, file: &str) -> Vec<(u32, bool)> {
    let entries = result.file_entries(file);
    let sites = entries.iter().flat_map(|entry| entry["allocation_sites"].as_array().expect("a list"));
    let mut sites: Vec<_> = sites.map(|site| (site["line"].as_u64().unwrap() as u32, site["ran"] == true)).collect();
    sites.sort();
    sites
}

per_toolchain!(the_example_has_two_leaks_and_a_site_that_never_ran, [Gcc, Static, Pdb64, Dwarf32], |toolchain| {
    let program = toolchain.compile(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/leaky.cpp"), "");
    let run = check_agrees_with_separate_runs(&program, "", &[]);
    let run = run.says("3 of 4 allocation sites in your code ran").says("leaky.cpp:23").says("index.html");
    let result = run.result();
    assert_eq!(result.bytes(Lost), 900);
    assert_eq!([12, 17].map(|line| result.site_at("leaky.cpp", line).bytes), [800, 100]);
    assert_eq!(allocation_sites(&result, "leaky.cpp"), [(6, true), (12, true), (17, true), (23, false)]);
    assert_eq!(result.lines("leaky.cpp").missed, [22, 23, 24, 25, 32]);
});

per_toolchain!(allocation_sites_are_the_users_own_calls, [Gcc, Clang, Pdb64, Dwarf64], |toolchain| {
    let program = toolchain.compile("check/sites.cpp", "");
    let run = program.tapline("check").run().exits(0);
    let marked = |marker, ran| program.lines(marker).into_iter().map(move |line| (line, ran));
    let expected =
        marked("ran", true).chain(marked("never", false)).chain(marked("half", true)).chain(marked("half", false));
    assert_eq!(allocation_sites(&run.result(), "sites.cpp"), Vec::from_iter(BTreeSet::from_iter(expected)));
    run.says("4 of 7 allocation sites");
});

per_toolchain!(a_hook_and_breakpoints_share_a_function, [Gcc, Clang, Pdb64, Pdb32], |toolchain| {
    let program = toolchain.compile("check/own_allocator.c", "");
    let result = check_agrees_with_separate_runs(&program, ARENA, &[]).result();
    let leak = result.site_at("own_allocator.c", program.line("leak"));
    assert_eq!((leak.family.as_str(), leak.kind, leak.bytes), ("custom", Lost, 48));
    let lines = result.lines("own_allocator.c");
    assert!(program.lines("hit").iter().all(|line| lines.hit.contains(line)), "{lines:?}");
    assert_eq!(lines.missed, program.lines("missed"));
});

per_toolchain!(both_come_out_of_a_shared_function_on_detach, [Gcc, Pdb64], |toolchain| {
    let program = toolchain.compile("check/own_allocator.c", "");
    let mut target = program.alone().arg("wait").spawn();
    let pid = target.announced_pid();
    let attach = || toolchain.system().tapline(&format!("check {ARENA} --duration 1ms")).option("--pid", pid).run();
    assert!(attach().exits(0).result().lines("own_allocator.c").missed.contains(&program.line("leak")));
    target.send("");
    target.wait_for("worked");
    attach().exits(0);
    assert!(target.finish().exits(0).stdout.ends_with("2 released\n"));
});

#[cfg(unix)]
#[test]
fn lua_gives_the_same_as_separate_runs() {
    let lua = Upstream::Lua.program(Gcc, "-O0");
    let run = check_agrees_with_separate_runs(&lua, "", &[&"--leak", &Upstream::Lua.script()]);
    assert_eq!(run.result().bytes(Lost), 1234);
}
