//! Signals, children, libraries and endings of launched programs.

use testkit::prelude::*;

use super::{LEAK, assert_hit, build, check_case};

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
    signals_its_group => 0,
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

cases!(Gcc, "endings", None, {
    ends_its_only_thread => 9,
    reuses_a_stack_of_its_own => 0,
});

#[test]
fn the_root_gives_the_exit_code_though_a_child_ends_later() {
    check_case(&build(Gcc, "family"), "aborts_before_its_child_ends", "child", SIGNALLED + 6);
}

per_toolchain!(other_c_libraries_keep_their_trap_handlers, [Static, Musl], |toolchain| {
    let case = "handler_survives_blocking_threads";
    check_case(&build(toolchain, "signals"), case, case, 0);
});

#[test]
fn a_sent_trap_arrives_where_the_programs_breakpoints_are_skipped() {
    let run = build(Gcc, "signals").tapline("occ --export_type cobertura").arg("trap_sent_behind_an_int3").run();
    assert_eq!(run.stdout, "passed\n");
}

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

#[test]
fn a_script_leads_to_the_real_program() {
    let (program, scratch) = (build(Gcc, "family"), Scratch::new());
    let script = scratch.write("run tests", "#!/bin/sh\n\"$1\" child | cat\n");
    System::Linux.command("chmod").arg("+x").arg(&script).run().exits(0);
    let results = System::Linux.tapline("check --").arg(&script).arg(&program).run().exits(23).result();
    assert_hit(&results, &program, "child");
    assert_eq!(results.site_at("family.c", program.line("child")).bytes, LEAK);
}
