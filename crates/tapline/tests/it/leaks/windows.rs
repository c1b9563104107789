//! Shapes of programs that exist only on Windows. Their sources need clang.

use testkit::prelude::*;

use super::{compile, marks};

per_toolchain!(pointers_outside_variables_hold_blocks, [Pdb64, Pdb32], |toolchain| {
    marks::run_and_check(&compile(toolchain, "windows_places.c", ""), "");
});

per_toolchain!(generated_code_has_a_short_stack, [Pdb64, Pdb32], |toolchain| {
    let run = compile(toolchain, "generated.c", "").tapline("leaks").run().exits(23);
    let result = run.result();
    let [site] = result.sites_of(Lost)[..] else { panic!("{run}") };
    assert_eq!((site.blocks, site.bytes, site.functions()), (1, 62, vec!["?"]));
});

per_toolchain!(microsofts_jumping_and_debug_forms_count_once, [Pdb64, Pdb32], |toolchain| {
    let runtime = toolchain.build("leaks/microsoft.c").flags("-O2 -fno-builtin").library();
    let program = compile(toolchain, "microsoft_user.c", "");
    let run = program.tapline("leaks").arg(&runtime).run().exits(23);
    marks::check(&program, &run);
    let result = run.result();
    let mut leaks: Vec<_> = result.sites_of(Lost).iter().map(|site| (site.bytes, &*site.allocator)).collect();
    leaks.sort();
    assert_eq!(leaks, [(101, "malloc"), (102, "_malloc_dbg"), (103, "_realloc_dbg")]);
    assert_eq!(run.stdout, "malloc jumps to _malloc_base: 1, which is hooked: 1\n");
    assert!(result.gaps("refused-hook").is_empty(), "{run}");
});
