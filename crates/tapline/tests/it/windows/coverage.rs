//! Coverage is exact in both bitnesses, from both kinds of debug information.

use testkit::prelude::*;

use super::exit_code;

per_toolchain!(dll_child_threads_throw_and_crash, [Pdb64, Pdb32, Dwarf64, Dwarf32], |toolchain| {
    let plugin = toolchain.build("windows/plugin.c").library();
    let program = toolchain.compile("windows/tour.cpp", "");
    let run = program.tapline("cover").arg(&plugin).run().exits(exit_code(0xc000_0005));
    assert!(run.stdout.starts_with("in the child\ntotal 42\n"), "{run}");

    for (artifact, file) in [(&program, "tour.cpp"), (&plugin, "plugin.c")] {
        let (lines, source) = (run.result().lines(file), std::fs::read_to_string(&artifact.sources[0]).unwrap());
        // Compilers differ in which closing braces have code.
        let is_statement = |line: &u32| source.lines().nth(*line as usize - 1).unwrap().trim() != "}";
        let missed: Vec<u32> = lines.missed.iter().copied().filter(is_statement).collect();
        assert_eq!(missed, artifact.lines("missed"), "{file}");
        assert!(artifact.lines("hit").iter().all(|line| lines.hit.contains(line)), "{file}: {lines:?}");
    }
});
