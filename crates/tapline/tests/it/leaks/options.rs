//! The options that shape a leak run.

use testkit::prelude::*;

use super::compile;

#[test]
fn a_shallow_depth_unites_stacks() {
    let result = compile(HOST, "same_depth.c", "-O0").tapline("leaks --stack-depth 2").run().exits(23).result();
    let [site] = result.sites_of(Lost)[..] else { panic!("{:#?}", result.sites) };
    assert_eq!((site.bytes, site.blocks, site.functions()), (300, 200, vec!["inner", "middle"]));
}

#[test]
fn blocks_outside_the_size_range_are_followed_but_not_reported() {
    let run = compile(HOST, "sizes.c", "-O0").tapline("leaks --min-size 255 --max-size 257").run().exits(23);
    assert_eq!(run.result().bytes(Lost), 255 + 256 + 257);
    let result = compile(HOST, "interior.c", "-O0").tapline("leaks --max-size 50").run().exits(0).result();
    assert_eq!(result.bytes(Possible), 48);
}

#[test]
fn the_failing_kinds_decide_the_exit_code() {
    let program = compile(HOST, "interior.c", "-O0");
    program.tapline("leaks --fail-on none").run().exits(0);
    program.tapline("leaks --fail-on indirect").run().exits(0);
    program.tapline("leaks --fail-on possible").run().exits(23);
}

// 64-bit Windows code has no chain of frame pointers.
per_toolchain!(frame_pointers_give_the_same_stacks_where_they_exist, [Gcc, Dwarf32], |toolchain| {
    let program = compile(toolchain, "operators.cpp", "-O0");
    let [by_rows, by_pointers] = ["unwind", "frame-pointers"].map(|method| {
        let result = program.tapline("leaks").option("--stack-walk", method).run().exits(23).result();
        let mut leaks: Vec<_> = result.sites_of(Lost).iter().map(|site| (site.frames[0].line, site.bytes)).collect();
        leaks.sort();
        leaks
    });
    assert_eq!((by_rows.len(), &by_rows), (5, &by_pointers));
});

per_toolchain!(frame_pointers_lead_all_the_way_up, [Gcc, Pdb32], |toolchain| {
    let program = compile(toolchain, "same_depth.c", "-O0");
    let result = program.tapline("leaks --stack-walk frame-pointers").run().exits(23).result();
    let site = result.site_at("same_depth.c", program.line("two"));
    assert_eq!((site.bytes, &site.functions()[..3]), (200, &["inner", "middle", "main"][..]));
});
