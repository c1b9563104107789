//! Signals, children, libraries and endings of launched programs.

use testkit::prelude::*;

use super::{LEAK, assert_hit, build, check_case, plugin};

const SIGNALLED: i32 = 128;

macro_rules! cases {
    ($toolchain:ident, $program:literal, $marker:expr, { $($case:ident => $code:expr),+ $(,)? }) => {$(
        #[test]
        fn $case() {
            let marker: Option<&str> = $marker;
            check_case(&build($toolchain, $program), stringify!($case), marker.unwrap_or(stringify!($case)), $code);
        }
    )+};
}

cases!(Gcc, "signals", None, {
    own_traps => 0,
    threads_block_everything => 0,
    handler_survives_blocking_threads => 0,
    trap_ignored => 0,
    trap_pending => 0,
    trap_handled_once => SIGNALLED + 5,
    realtime_signals_keep_their_order => 0,
    a_stopped_child_stays_stopped => 0,
    ignored_signals_interrupt_nothing => 0,
});

cases!(Gcc, "family", Some("child"), {
    forks => 0,
    vforks => 0,
    spawns => 0,
    clones_its_memory => 0,
    executes_from_a_thread => 0,
    forks_twice => 0,
    main_thread_ends_first => 0,
    kills_its_server => 0,
});

cases!(Gcc, "endings", Some("prepare"), {
    exits_at_once => 0,
    aborts => SIGNALLED + 6,
    crashes => SIGNALLED + 11,
    is_killed => SIGNALLED + 9,
    exits_from_a_thread => 7,
});

#[test]
fn ends_its_only_thread() {
    check_case(&build(Gcc, "endings"), "ends_its_only_thread", "prepare_alone", 9);
}

#[test]
fn the_root_gives_the_exit_code_though_a_child_ends_later() {
    check_case(&build(Gcc, "family"), "aborts_before_its_child_ends", "child", SIGNALLED + 6);
}

per_toolchain!(other_c_libraries_keep_their_trap_handlers, [Static, Musl], |toolchain| {
    let case = "handler_survives_blocking_threads";
    check_case(&build(toolchain, "signals"), case, case, 0);
});

#[test]
fn children_that_are_not_followed_are_clean() {
    let run = build(Gcc, "family").tapline("check --no-children").arg("forks_a_clean_child").run().exits(0);
    assert_eq!(run.stdout, "passed\npassed\n");
    assert_eq!(run.result().bytes(Lost), 0);
}

#[test]
fn stacks_of_ended_threads_hide_no_leak_and_keep_a_result() {
    let run = build(Gcc, "endings").tapline("leaks").arg("leaves_ended_threads").run().exits(23);
    assert_eq!(run.result().bytes(Lost), 1 + 2 * (2 + 4), "{run}");
}

/// Runs a case of `loading.c`, through `launcher` if there is one.
fn load(toolchain: Toolchain, launcher: &[&str], case: &str) -> Results {
    let scratch = Scratch::new();
    let flags = "-rdynamic -Wl,-rpath,$ORIGIN";
    let program = toolchain.compile("linux/loading.c", flags).copy_to(&scratch);
    let first = plugin(toolchain, "first", 100).copy_to(&scratch);
    plugin(toolchain, "second", 200).copy_to(&scratch);
    let run = System::Linux.tapline("check --").args(launcher).arg(&program).arg(case).run().exits(23);
    assert_eq!(run.stdout, "passed\n");
    let results = run.result();
    assert_hit(&results, &first, "constructor");
    for site in results.sites_of(Lost) {
        assert_eq!(site.functions()[0], if site.bytes == 200 { "second" } else { "first" }, "{run}");
    }
    results
}

per_toolchain!(a_library_at_the_address_of_another_has_its_own_symbols, [Gcc, Musl], |toolchain| {
    assert_eq!(load(toolchain, &[], "one_after_another").bytes(Lost), 300);
});

#[test]
fn a_pending_sigurg_stays_pending_while_libraries_load() {
    assert_eq!(load(Gcc, &[], "with_sigurg_pending").bytes(Lost), 300);
}

#[test]
fn libraries_in_other_namespaces_are_seen() {
    assert_eq!(load(Gcc, &[], "in_a_namespace").bytes(Lost), 400);
}

#[test]
fn the_loader_may_be_run_by_hand() {
    assert_eq!(load(Gcc, &["/lib64/ld-linux-x86-64.so.2"], "one_after_another").bytes(Lost), 300);
}

#[test]
fn a_script_leads_to_the_real_program() {
    let (program, scratch) = (build(Gcc, "family"), Scratch::new());
    let script = scratch.write("run tests", "#!/bin/sh\n\"$1\" child | cat\n");
    System::Linux.command("chmod").arg("+x").arg(&script).run().exits(0);
    let results = System::Linux.tapline("check --").arg(&script).arg(&program).run().exits(23).result();
    assert_hit(&results, &program, "child");
    assert_eq!(results.site_at("family.c", program.line("child")).bytes, LEAK);
}
