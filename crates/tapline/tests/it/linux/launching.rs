//! What a launched program inherits, and why one cannot be launched.

use std::os::unix::fs::PermissionsExt;

use testkit::prelude::*;

use super::build;

#[test]
fn a_program_inherits_what_it_would_alone() {
    let program = build(Gcc, "setting");
    let words = ["show", "two words", "\"'\\", "", "größe\\", "--help"];
    for setting in ["plain", "unusual"] {
        // Through PATH, so that the program's name for itself is not its path.
        let start = || program.alone().arg(setting).env("PATH", program.dir());
        let alone = start().arg("setting").args(words).run().exits(0);
        let watched =
            start().arg(System::Linux.tapline_path()).args(["check", "--", "setting"]).args(words).run().exits(0);
        assert_eq!(watched.stdout, alone.stdout);
    }
}

#[test]
fn what_cannot_be_run_gets_a_remedy() {
    let scratch = Scratch::new();
    let foreign = Gcc.compile("linux/bits32.c", "-nostdlib -pie -Wl,--dynamic-linker=/no/such/loader");
    let cases: [(&str, &[u8], u32, &str); 5] = [
        ("plain", b"#!/bin/sh\n", 0o644, "chmod +x"),
        ("text", b"echo hello\n", 0o755, "start it with a #! line"),
        ("orphan", b"#! /no/such/shell -e\n", 0o755, "its interpreter /no/such/shell is missing"),
        ("dos", b"#!/bin/sh\r\n", 0o755, "Unix line ends"),
        ("foreign", &std::fs::read(&foreign.path).unwrap(), 0o755, "its dynamic loader is missing"),
    ];
    for (name, content, mode, remedy) in cases {
        let path = scratch.write(name, content);
        std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
        System::Linux.tapline("leaks --").arg(&path).run().exits(126).says(name).says(remedy);
    }
    System::Linux.tapline("leaks --").arg(scratch.path()).run().exits(126).says("it is a directory");
    for missing in ["no-such-program", "./no/such/program"] {
        System::Linux.tapline("cover --").arg(missing).run().exits(127).says("no such program");
    }
}

#[test]
fn a_32_bit_program_runs_unobserved_and_is_named() {
    let (small, program) = (Gcc.compile("linux/bits32.c", "-m32 -nostdlib -static"), build(Gcc, "family"));
    let script = System::Linux.tapline("cover -- sh -c").arg("\"$0\"; echo $?; \"$1\" child");
    let run = script.arg(&small).arg(&program).run().exits(0).says("it is a 32-bit program");
    assert_eq!(run.stdout, "42\npassed\n");
    assert_eq!(run.result().gaps("unobserved-process").len(), 1);
}

#[test]
fn a_sandbox_that_forbids_tracing_is_named() {
    let sandbox = build(Gcc, "setting").alone().arg("without_ptrace").arg(System::Linux.tapline_path());
    let run = sandbox.args(["leaks", "--", "echo", "ran"]).run().exits(125).says("--cap-add SYS_PTRACE");
    assert_eq!(run.stdout, "");
}

/// The real setting is the whole machine's, so a private file stands in for it, and a filter for its effect.
#[test]
fn a_refusal_by_yama_is_named() {
    let scratch = Scratch::new();
    scratch.write("kernel/yama/ptrace_scope", "3\n");
    let script = r#"mount --bind kernel /proc/sys/kernel && exec "$0" without_ptrace "$1" leaks -- echo ran"#;
    let namespace = System::Linux.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]);
    let run = namespace.arg(build(Gcc, "setting")).arg(System::Linux.tapline_path()).dir(&scratch).run();
    assert_eq!(run.exits(125).says("ptrace_scope is 3").says("lower that setting").stdout, "");
}

#[test]
fn a_program_with_little_address_space_is_tracked() {
    let command = build(Gcc, "setting").tapline("leaks").arg("with_little_address_space");
    let run = command.arg(build(Gcc, "family")).arg("forks").run().exits(23);
    assert_eq!(run.stdout, "passed\n");
}
