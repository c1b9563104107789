//! Runs that end otherwise than by the program's return.

use testkit::prelude::*;

use super::{order, puppet};

#[test]
fn a_signal_gives_the_code_that_a_shell_would() {
    let result = puppet(Gcc).tapline("check").args(["leak", "abort"]).run().exits(134).result();
    assert_eq!(result.site_at("puppet.c", puppet(Gcc).line("leak")).bytes, 77);

    // The kernel may or may not let tapline look at a killed process. Either way, its leak is not passed over.
    let result = puppet(Gcc).tapline("leaks").args(["leak", "kill"]).run().exits(137).result();
    assert!(result.sites.iter().any(|site| site.bytes == 77) || !result.gaps("unobserved-process").is_empty());
}

#[test]
fn a_daemon_is_followed_to_its_end_or_released_after_a_while() {
    let mut run = puppet(Gcc).tapline("check --linger forever").args(["daemon", "serve"]).spawn();
    run.wait_for("the program has ended; waiting for puppet");
    order(&mut run, "leak");
    assert_eq!(run.finish().exits(23).result().bytes(Lost), 77);

    let mut run = puppet(Gcc).tapline("check --linger 100ms").args(["daemon", "serve"]).spawn();
    run.wait_for("--linger forever");
    run.wait_for("tapline: wrote");
    // These lines had breakpoints.
    order(&mut run, "leak");
    assert_eq!(run.finish().exits(0).result().gaps("unobserved-process").len(), 1);
}

#[test]
fn an_interrupted_program_ends_by_itself_and_leaves_a_result() {
    let mut run = puppet(Gcc).tapline("check").args(["leak", "serve"]).spawn();
    run.announced_pid();
    run.signal("TERM");
    run.wait_for("tapline: wrote");
    assert_eq!(run.finish().exits(143).result().site_at("puppet.c", puppet(Gcc).line("leak")).bytes, 77);
}

#[test]
fn a_second_interruption_detaches() {
    let mut run = puppet(Gcc).tapline("check").args(["deaf", "serve"]).spawn();
    run.announced_pid();
    run.signal("INT");
    run.wait_for("a second Ctrl-C detaches");
    run.signal("INT");
    run.wait_for("the program runs on");
    order(&mut run, "leak");
    run.send("exit:5");
    assert!(run.finish().exits(5).result().lines("puppet.c").missed.contains(&puppet(Gcc).line("leak")));
}

#[test]
fn an_interruption_detaches_from_an_attached_process() {
    let mut target = puppet(Gcc).alone().arg("serve").spawn();
    let mut tapline = System::Linux.tapline("check").attach(target.announced_pid());
    order(&mut target, "leak");
    tapline.signal("INT");
    assert_eq!(tapline.finish().exits(23).result().bytes(Lost), 77);
    order(&mut target, "grow");
    target.finish().exits(0);
}

// Each has an allocator from its first instruction, however soon the time is up.
per_toolchain!(a_launched_program_outlives_the_duration, [Static, Pdb64], |toolchain| {
    let mut run = puppet(toolchain).tapline("check --duration 200ms").arg("serve").spawn();
    run.wait_for("the program runs on");
    order(&mut run, "leak");
    run.send("exit:4");
    assert_eq!(run.finish().exits(4).result().bytes(Lost), 0);
});

per_toolchain!(children_are_followed_unless_that_is_turned_off, [Gcc, Pdb64], |toolchain| {
    let program = puppet(toolchain);
    let followed = program.tapline("check").arg("child").run().exits(23);
    let left_alone = program.tapline("check --no-children").arg("child").run().exits(0);
    for (run, is_seen) in [(followed, true), (left_alone, false)] {
        assert_eq!(run.stdout, "the child gave 0\n");
        assert_eq!(run.result().lines("puppet.c").hit.contains(&program.line("leak")), is_seen);
    }
});
