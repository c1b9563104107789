//! A library whose file is replaced while it is loaded, as an upgrade does.

use testkit::prelude::*;

use super::{compile, plugin};

/// Has `first` leak once its file has become one in which the same code is called `other`.
fn leak_after_upgrade(toolchain: Toolchain, is_launched: bool) -> Run {
    let scratch = Scratch::new();
    let (host, library) = (compile(toolchain, "plugin_host.c", ""), plugin(toolchain, "first").copy_to(&scratch));
    let mut target = if is_launched { host.tapline("leaks") } else { host.alone() }.arg(&library).spawn();
    let pid = target.announced_pid();
    std::fs::rename(&library.path, scratch.join("old")).unwrap();
    scratch.copy(plugin(toolchain, "other").path, &library.path);

    let watcher = (!is_launched).then(|| toolchain.system().tapline("leaks").attach(pid));
    target.send("leak");
    let ended = target.finish();
    watcher.map_or(ended, Running::finish).exits(23)
}

per_toolchain!(a_launched_program_keeps_its_symbols, [Gcc, Dwarf64], |toolchain| {
    let run = leak_after_upgrade(toolchain, true);
    assert_eq!(run.result().site_at("plugin.c", plugin(toolchain, "first").line("leak")).functions()[0], "first");
});

// Whether the old file can still be opened depends on the system and on the user's rights.
per_toolchain!(an_attach_finds_the_old_symbols_or_names_the_library, [Gcc, Dwarf64], |toolchain| {
    assert_right_or_named(&leak_after_upgrade(toolchain, false));
});

/// For a run in which the function `first`, in the library of that name, has lost 100 bytes.
#[track_caller]
pub fn assert_right_or_named(run: &Run) {
    let result = run.result();
    let site = result.sites_of(Lost).into_iter().find(|site| site.bytes == 100).unwrap_or_else(|| panic!("{run}"));
    let mut gaps = result.json["gaps"].as_array().unwrap().iter();
    let is_named = gaps.any(|gap| gap["subject"].as_str().unwrap().contains("first."));
    assert!(site.functions()[0] == "first" || (site.functions()[0] == "?" && is_named), "{site:#?}\n{run}");
}
