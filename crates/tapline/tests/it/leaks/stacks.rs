//! The stacks of leaks.

use std::collections::BTreeMap;

use testkit::prelude::*;

use super::{compile, plugin};

per_toolchain!(
    optimized_code_without_frame_pointers_has_whole_stacks,
    [Gcc, Clang, Static, Pdb64, Dwarf64],
    |toolchain| {
        let program = compile(toolchain, "deep.cpp", "-O2");
        let result = program.tapline("leaks").run().exits(23).result();
        let site = result.site_at("deep.cpp", program.line("make"));
        let own = site.frames.iter().filter(|frame| frame.file.as_ref().is_some_and(|file| file.ends_with("deep.cpp")));
        let (functions, lines): (Vec<_>, Vec<_>) =
            own.map(|frame| (frame.function.clone().unwrap(), frame.line.unwrap())).unzip();
        assert_eq!(lines, ["make", "compare", "sort", "main"].map(|marker| program.line(marker)), "{site:#?}");
        assert!(functions[0].starts_with("store::Box<") && functions[0].ends_with(">::make"), "{functions:?}");
        assert_eq!(functions[1..], ["store::compare", "store::sort", "main"]);
    }
);

per_toolchain!(stacks_that_differ_only_far_up_are_told_apart, [Gcc, Pdb32], |toolchain| {
    for flags in ["-O0", "-O2"] {
        let program = compile(toolchain, "same_depth.c", flags);
        let result = program.tapline("leaks").run().exits(23).result();
        let bytes = ["one", "two"].map(|marker| result.site_at("same_depth.c", program.line(marker)).bytes);
        assert_eq!(bytes, [100, 200], "{flags}");
    }
});

per_toolchain!(a_library_that_takes_anothers_place_has_its_own_names, [Gcc, Pdb64], |toolchain| {
    let library = |name| plugin(toolchain, name);
    let program = compile(toolchain, "plugins.c", if cfg!(unix) { "-D_GNU_SOURCE" } else { "" });
    let run = program.tapline("leaks").arg(library("first")).arg(library("other")).run().exits(23);
    let result = run.result();
    let mut leaks: Vec<_> = result.sites_of(Lost).iter().map(|site| (site.bytes, site.functions()[0])).collect();
    leaks.sort();
    let constructors = if toolchain == Gcc { &[(5, "on_load"); 2][..] } else { &[] };
    assert_eq!(leaks, [constructors, &[(100, "first"), (101, "other")]].concat(), "{run}");
    // A thread-local variable of the library holds it.
    assert!(result.sites_of(Reachable).iter().any(|site| site.bytes == 900), "{run}");
});

#[cfg(unix)]
#[test]
fn odd_stacks_are_cut_short_without_a_crash() {
    let run = compile(Gcc, "odd_stacks.c", "-O2").tapline("leaks").run().exits(23);
    let result = run.result();
    let functions = |bytes| result.sites.iter().find(|site| site.bytes == bytes).unwrap().functions();
    assert_eq!(functions(61)[0], "handler");
    assert!(functions(61).contains(&"interrupted") && functions(61).contains(&"main"), "{run}");
    assert_eq!(functions(62), ["?"]);
    assert_eq!(functions(63)[0], "ruined");
}

per_toolchain!(stacks_stay_exact_when_threads_overrun_the_cache, [Gcc, Pdb64, Pdb32], |toolchain| {
    let program = compile(toolchain, "many_stacks.c", "-O0");
    let [zero, one, pad] = ["zero", "one", "pad"].map(|marker| program.line(marker));
    for depth in [64, 40] {
        let result = program.tapline(&format!("leaks --stack-depth {depth}")).run().exits(23).result();
        let mut blocks = BTreeMap::new();
        // A stale pointer may keep a block, so sites of every kind count.
        for site in result.sites.iter().filter(|site| site.functions().first() == Some(&"descend")) {
            let size = site.bytes / site.blocks;
            let mut expected = Vec::from_iter((0..14).rev().map(|bit| if size >> bit & 1 == 1 { one } else { zero }));
            expected.extend(vec![pad; (size as usize % 40).min(depth - 16)]);
            let own = site.frames.iter().filter(|frame| frame.file.as_ref().is_some_and(|it| it.ends_with("stacks.c")));
            let lines = own.filter_map(|frame| frame.line).filter(|line| [zero, one, pad].contains(line));
            assert_eq!(Vec::from_iter(lines), expected, "{site:#?}");
            *blocks.entry(size).or_default() += site.blocks;
        }
        assert_eq!(blocks, BTreeMap::from_iter((97..1 << 14).step_by(97).map(|size| (size, 3 * 2 * 6))));
    }
});

#[cfg(unix)]
#[test]
fn a_stack_costs_the_program_tens_of_bytes() {
    let program = compile(Gcc, "stack_cost.c", "-O0");
    let cost = |options: &str, outer_frames: &str| -> u64 {
        program.tapline(options).arg(outer_frames).run().exits(0).stdout.trim().parse().unwrap()
    };
    let (whole, cut, short) = (cost("leaks", "0"), cost("leaks", "100"), cost("leaks --stack-depth 4", "0"));
    assert!(whole < 64 && cut < 100 && short < whole / 4, "{whole}, {cut} and {short} bytes");
}
