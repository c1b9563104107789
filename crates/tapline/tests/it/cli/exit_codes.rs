//! Each exit code, and the message that goes with it.

use testkit::prelude::*;

use super::puppet;

per_toolchain!(the_program_outranks_leaks_and_leaks_outrank_coverage, [Gcc, Pdb64], |toolchain| {
    let check = |options: &str| puppet(toolchain).tapline(&format!("check --export text {options}"));
    let failed = check("--fail-under 100").args(["leak", "exit:3"]).run().exits(3).result();
    assert_eq!((failed.bytes(Lost), failed.json["runs"][0]["exit_code"].as_i64()), (77, Some(3)));
    check("--fail-under 100").arg("leak").run().exits(23);
    check("--fail-under 100 --fail-on none").arg("leak").run().exits(24).says("--fail-under asks for 100%");
    let quiet = check("--fail-under 1 --quiet").arg("say:hello").run().exits(0);
    assert_eq!((quiet.stdout.as_str(), quiet.stderr.as_str()), ("hello\n", ""));
});

#[test]
fn options_choose_which_blocks_fail_the_run() {
    let (program, scratch) = (puppet(HOST), Scratch::new());
    let leaks = |options: &str| program.tapline(&format!("leaks {options}")).args(["leak", "grow"]).dir(&scratch).run();
    leaks("--min-size 78").exits(0);
    leaks("--max-size 76").exits(0);
    leaks("--min-size 1000 --max-size 1K --fail-on reachable").exits(23);
    leaks("--gen-suppressions known.supp").exits(23).says("known.supp");
    leaks("--suppressions known.supp").exits(0);
    leaks("--suppressions known.supp --gen-suppressions ./known.supp").exits(125).says("would replace known.supp");
}

#[test]
fn a_usage_error_is_125_and_runs_nothing() {
    for (options, message) in [
        ("leaks --includ src", "unexpected argument '--includ'"),
        ("leaks --pid 1", "cannot be used with"),
        ("leaks --duration 5", "with its unit"),
        ("leaks --allocators crt,hep", "'hep' is not one of crt, heap"),
        ("leaks --stack-depth 257", "1..=256"),
        ("leaks --min-size 2K --max-size 1K", "--min-size is above --max-size"),
        ("leaks --export lcov", "use `tapline cover` or `tapline check`"),
        ("leaks --suppressions absent.supp", "absent.supp"),
        ("leaks --working-dir absent", "--working-dir absent: no such folder"),
        ("cover --export pdf", "choose from html"),
        ("cover --fail-under 101", "from 0 to 100"),
        ("cover --exclude-line (", "not a regular expression"),
        ("cover --diff absent.patch", "absent.patch"),
        ("cover --source-encoding klingon", "shift_jis"),
    ] {
        let run = puppet(HOST).tapline(options).arg("say:ran").run().exits(125).says(message);
        assert!(run.stdout.is_empty() && !run.dir.join("tapline-report").exists(), "{run}");
    }
    System::HOST.tapline("leaks").run().exits(125).says("--pid");
    System::HOST.tapline("live").run().exits(125).says("needs a terminal");
    assert!(System::HOST.tapline("--version").run().exits(0).stdout.starts_with("tapline "));
}

per_toolchain!(what_cannot_be_run_is_named, [Gcc, Pdb64], |toolchain| {
    let (system, scratch) = (toolchain.system(), Scratch::new());
    let run = system.tapline("leaks -- no-such-program").run().exits(127).says("no-such-program: no such program");
    assert!(!run.dir.join("tapline-report").exists());
    let notes = scratch.write("notes.exe", "not a program\n");
    system.tapline("cover --").arg(notes).run().exits(126).says("notes.exe: cannot be run");
    // Above the highest id that either system gives out.
    system.tapline("leaks --pid 2147483644").run().exits(125).says("there is no process 2147483644");
    system.tapline("snapshot 2147483644").run().exits(125).says("2147483644");
});

#[test]
fn a_quick_refusal_keeps_its_exit_code() {
    // Together, so that a thread of tapline's may still be ending when it exits.
    for _ in 0..25 {
        for running in [(); 4].map(|()| System::Windows.tapline("leaks --pid 2147483644").spawn()) {
            running.finish().exits(125);
        }
    }
}

per_toolchain!(a_run_with_no_line_to_cover_says_why, [Gcc, Dwarf64], |toolchain| {
    let bare = toolchain.compile("cli/puppet.c", "-s");
    let run = bare.tapline("cover").args(["say:ran", "exit:3"]).run().exits(125).says("-g");
    assert_eq!(run.stdout, "ran\n");
    puppet(toolchain).tapline("cover --include elsewhere").run().exits(125).says("filters matched nothing");
    assert_eq!(bare.tapline("check").arg("leak").run().exits(125).result().bytes(Lost), 77);
});

#[cfg(unix)]
#[test]
fn a_run_that_hooked_nothing_never_says_no_leaks() {
    let run = Static.compile("cli/puppet.c", "-s").tapline("leaks").arg("leak").run();
    let run = run.exits(125).says("no allocator was hooked").says("--symbol-path");
    assert!(!run.stderr.to_lowercase().contains("no leaks"), "{run}");
}
