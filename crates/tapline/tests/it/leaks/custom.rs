//! Allocators that the user declares.

use testkit::prelude::*;

use super::{compile, marks};

const POOLS: [&str; 6] = [
    "alloc:pool_get(pool,_,size)",
    "free:pool_put(pool,ptr)",
    "destroy:pool_drop(pool)",
    "alloc:checked_malloc(size)",
    "alloc:app::Arena::take(this,size)",
    "destroy:app::Arena::reset(this)",
];

pub fn declare(functions: impl IntoIterator<Item: std::fmt::Display>) -> String {
    functions.into_iter().map(|function| format!(" --custom-allocator {function}")).collect()
}

per_toolchain!(a_users_pools_are_tracked_by_the_block, [Gcc, Clang, Pdb64, Dwarf32], |toolchain| {
    // At -O2 gcc's callers rely on the registers that the pool leaves alone.
    let flags = if toolchain == Gcc { "-O2 -fno-ipa-cp -fno-ipa-sra" } else { "" };
    let run = marks::run_and_check(&compile(toolchain, "pool.cpp", flags), &declare(POOLS));
    assert_eq!(run.stdout.trim(), "caught");
    assert!(run.result().sites_of(Lost).iter().all(|site| site.family == "custom"), "{run}");
});

per_toolchain!(a_pool_may_reallocate_and_answer_through_an_argument, [Gcc, Pdb64, Pdb32], |toolchain| {
    let functions = declare(["alloc:pool_make(out,count,size)", "realloc:pool_resize(_,ptr,size)"]);
    marks::run_and_check(&compile(toolchain, "pool_forms.c", ""), &functions);
});

#[test]
fn a_pool_that_is_not_there_is_named() {
    let program = compile(HOST, "plain.c", "-O0");
    program
        .tapline(&format!("leaks {}", declare(["alloc:no_pool(size)"])))
        .run()
        .says("no_pool: no module has a function");
    program.tapline(&format!("leaks --allocators custom {}", declare(["alloc:no_pool(size)"]))).run().exits(125);
}

#[cfg(unix)]
#[test]
fn awkward_prologues_are_moved_or_refused_by_name() {
    let names = ["relative", "branching", "marked", "calling", "looping", "tiny", "cramped", "rewinding"];
    let program = compile(Gcc, "prologues.c", "");
    let run = marks::run_and_check(&program, &declare(names.map(|name| format!("alloc:{name}(size)"))));
    let result = run.result();
    let refused = result.gaps("refused-hook").into_iter().map(|gap| gap["subject"].as_str().unwrap().split(' ').next());
    assert_eq!(refused.flatten().collect::<Vec<_>>(), ["cramped", "rewinding"], "{run}");
}
