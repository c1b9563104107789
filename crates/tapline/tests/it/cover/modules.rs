//! Which programs and libraries count.

use testkit::prelude::*;

fn cover(toolchain: Toolchain, library_flags: &str, options: &str) -> Run {
    let library = toolchain.build("cover/plugin.c").flags(library_flags).library();
    let host = toolchain.compile("cover/host.c", "");
    host.tapline(&format!("cover --export lcov {options}")).arg(library).run().exits(0)
}

/// Whether the program and its library are covered.
fn covered(run: &Run) -> [bool; 2] {
    ["host.c", "plugin.c"].map(|name| !run.result().file_entries(name).is_empty())
}

per_toolchain!(filters_choose_modules_and_exclusion_wins, [Gcc, Pdb64], |toolchain| {
    assert_eq!(covered(&cover(toolchain, "", "--include-module *plugin.*")), [false, true]);
    let both_but_one = "--include-module *plugin.* --include-module host* --exclude-module *plugin.*";
    assert_eq!(covered(&cover(toolchain, "", both_but_one)), [true, false]);
});

#[cfg(unix)]
per_toolchain!(a_library_without_debug_information_is_named, [Gcc, Pdb64, Dwarf64], |toolchain| {
    let run = cover(toolchain, "-g0", "").says("has no debug information").says("build with -g");
    let result = run.result();
    let [gap] = result.gaps("no-debug-info")[..] else { panic!("{run}") };
    assert!(gap["subject"].as_str().unwrap().contains("plugin."), "{gap}");
    assert_eq!(covered(&run), [true, false]);
});

#[cfg(unix)]
#[test]
fn a_library_from_a_package_build_has_its_own_sources_once_they_are_substituted() {
    let sources = testkit::source("cover").display().to_string();
    let flags = format!("-fdebug-prefix-map={sources}=/usr/src/debug/app");
    let run = cover(Gcc, &flags, &format!("--substitute-path /usr/src/debug/app={sources} --include host.c"));
    assert!(run.result().gaps("no-debug-info").is_empty(), "{run}");
    assert_eq!(covered(&run), [true, false]);
}
