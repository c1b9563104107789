//! Libraries that come and go.

use std::path::Path;

use testkit::prelude::*;

use super::{assert_hit, plugin};

const GLIBC_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const FLAGS: &str = "-rdynamic -Wl,-rpath,$ORIGIN";

/// Runs a case of `loading.c`, through `loader` if there is one, and gives the bytes lost.
fn lost(toolchain: Toolchain, loader: Option<&Path>, case: &str) -> u64 {
    let scratch = Scratch::new();
    let program = scratch.join("loading");
    if toolchain == Musl {
        // That toolchain links statically.
        let compiler = System::Linux.command("musl-gcc").args(FLAGS.split(' ')).option("-I", source("include"));
        compiler.arg("-g").arg(source("linux/loading.c")).option("-o", &program).run().exits(0);
    } else {
        toolchain.compile("linux/loading.c", FLAGS).copy_to(&scratch);
    }
    let first = plugin(toolchain, "first", 100).copy_to(&scratch);
    plugin(toolchain, "second", 200).copy_to(&scratch);
    let run = System::Linux.tapline("check --").args(loader).arg(&program).arg(case).run().exits(23);
    assert_eq!(run.stdout, "passed\n");
    let results = run.result();
    assert_hit(&results, &first, "constructor");
    for site in results.sites_of(Lost) {
        assert_eq!(site.functions()[0], if site.bytes == 200 { "second" } else { "first" }, "{run}");
    }
    results.bytes(Lost)
}

per_toolchain!(a_library_at_the_address_of_another_has_its_own_symbols, [Gcc, Musl], |toolchain| {
    assert_eq!(lost(toolchain, None, "one_after_another"), 300);
});

#[test]
fn a_pending_sigurg_stays_pending_while_libraries_load() {
    assert_eq!(lost(Gcc, None, "with_sigurg_pending"), 300);
}

#[test]
fn libraries_in_other_namespaces_are_seen() {
    assert_eq!(lost(Gcc, None, "in_a_namespace"), 400);
}

#[test]
fn a_library_that_the_loaders_list_has_lost_is_still_watched() {
    assert_eq!(lost(Gcc, None, "with_the_list_overwritten"), 100);
}

#[test]
fn the_loader_may_be_run_by_hand() {
    assert_eq!(lost(Gcc, Some(Path::new(GLIBC_LOADER)), "one_after_another"), 300);
}

#[test]
fn a_loader_with_no_padding_after_its_hook_is_followed() {
    let symbols = System::Linux.command("nm").args(["-D", GLIBC_LOADER]).run().exits(0).stdout;
    let hook = symbols.lines().find(|line| line.contains("_dl_debug_state")).unwrap();
    let hook = usize::from_str_radix(&hook[..16], 16).unwrap();
    let mut bytes = std::fs::read(GLIBC_LOADER).unwrap();
    let end = hook + bytes[hook..].iter().position(|&byte| byte == 0xc3).unwrap() + 1;
    bytes[end..hook + 16].fill(0x55);
    let scratch = Scratch::new();
    let loader = scratch.copy(GLIBC_LOADER, "ld.so");
    std::fs::write(&loader, bytes).unwrap();
    assert_eq!(lost(Gcc, Some(&loader), "one_after_another"), 300);
}
