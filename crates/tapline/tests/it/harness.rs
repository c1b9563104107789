//! The test tools themselves, so that a broken one is not taken for a fault in tapline.

use std::time::Duration;

use testkit::prelude::*;

per_toolchain!(
    a_program_calls_its_library,
    [Gcc, Clang, Pdb64, Pdb32, Ucrt64, Ucrt32, Dwarf64, Dwarf32],
    |toolchain| {
        let library = toolchain.build("harness/library.c").library();
        let program = toolchain.build("harness/echo.cpp").link(&library).program();
        let mut running = program.alone().spawn();
        assert_ne!(running.announced_pid(), 0);
        running.send("hello");
        running.wait_for("got hello");
        let run = running.finish().exits(7);
        assert!(run.stdout.ends_with(&format!("{}-byte pointers\n", toolchain.pointer_size())), "{run}");
    }
);

#[test]
#[should_panic(expected = "in vain for the line `never`")]
fn a_wait_has_an_end() {
    let library = Pdb64.build("harness/library.c").library();
    let program = Pdb64.build("harness/echo.cpp").link(&library).program();
    program.alone().timeout(Duration::from_millis(50)).spawn().wait_for("never");
}

#[cfg(unix)]
#[test]
fn the_oracles_see_a_known_program() {
    let program = Gcc.compile("harness/known.c", "--coverage");
    let totals = oracle::valgrind(&program, &[]);
    assert_eq!((totals.lost, totals.indirect), (1600, 24));

    let files = oracle::gcov(&program, &[]);
    let lines = &files[program.sources[0].to_str().unwrap()];
    assert_eq!(lines[&program.line("branch")].ways, [0, 1]);
    assert_eq!(lines[&program.line("missed")].count, 0);
}
