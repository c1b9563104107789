//! `tapline inspect`.

use testkit::prelude::*;

use super::puppet;

/// The lines about the module whose name holds `name`.
#[track_caller]
fn section(run: &Run, name: &str) -> String {
    let mut lines = run.stdout.lines().skip_while(|line| line.starts_with(' ') || !line.to_lowercase().contains(name));
    assert!(lines.next().is_some(), "no module {name}\n{run}");
    Vec::from_iter(lines.take_while(|line| line.starts_with(' '))).join("\n")
}

per_toolchain!(a_program_and_its_process_show_the_same_runtime, [Gcc, Musl, Pdb64, Ucrt32], |toolchain| {
    let program = puppet(toolchain);
    let runtime = match toolchain {
        Gcc => "libc.so",
        Musl => "puppet",
        Pdb64 if !cfg!(windows) => "msvcrt.dll",
        _ => "ucrtbase.dll",
    };
    let mut target = program.alone().arg("serve").spawn();
    let inspect = || toolchain.system().tapline("inspect");
    for run in [inspect().arg(&program).run(), inspect().option("--pid", target.announced_pid()).run()] {
        let run = run.exits(0);
        assert!(section(&run, runtime).contains("malloc"), "{run}");
        let debug_info = if toolchain.system() == System::Linux { "DWARF, in the file itself" } else { "puppet.pdb" };
        assert!(section(&run, "puppet").contains(debug_info), "{run}");
        assert!(
            run.stdout.contains("Leaks: can track crt") && run.stdout.contains("Coverage: can measure 1 of 1"),
            "{run}"
        );
    }
    target.finish().exits(0);
});

per_toolchain!(libraries_are_found_as_the_loader_would, [Gcc, Pdb64], |toolchain| {
    let library = toolchain.build("harness/library.c").library();
    let program = toolchain.build("harness/echo.cpp").link(&library).program();
    let run = toolchain.system().tapline("inspect").arg(&program).run().exits(0);
    assert!(section(&run, "library.").contains("debug info") && run.stdout.contains("can measure 2 of 2"), "{run}");
});

#[test]
fn what_is_missing_is_named() {
    let library = Pdb64.build("harness/library.c").library();
    let scratch = Scratch::new();
    let alone = scratch.copy(&Pdb64.build("harness/echo.cpp").link(&library).program().path, "echo.exe");
    let run = System::HOST.tapline("inspect").arg(alone).run().exits(0);
    assert!(section(&run, "library.dll").contains("missing"), "{run}");

    System::HOST.tapline("inspect no-such-program").run().exits(127);
    System::HOST.tapline("inspect").arg(scratch.write("notes", "text")).run().exits(125).says("notes");
}

#[cfg(unix)]
#[test]
fn a_stripped_static_program_is_called_so() {
    let run = System::Linux.tapline("inspect").arg(Static.compile("cli/puppet.c", "-s")).run().exits(0);
    assert!(run.stdout.contains("stripped static program") && run.stdout.contains("no lines to cover"), "{run}");
}
