//! jemalloc, tcmalloc and mimalloc.

use testkit::prelude::*;

use super::{compile, marks};

const JEMALLOC: &str = "-DOWN_ALLOCATE=mallocx -DOWN_ARGUMENTS=96,0 -DOWN_FREE=dallocx";
const TCMALLOC: &str = "-DOWN_ALLOCATE=tc_calloc -DOWN_ARGUMENTS=2,48 -DOWN_FREE=tc_free";
const MIMALLOC: &str = "-DOWN_ALLOCATE=mi_malloc -DOWN_ARGUMENTS=96,0 -DOWN_FREE=mi_free -DABORTS_WITHOUT_MEMORY";

fn check(program: &Artifact) {
    let run = marks::run_and_check(program, "");
    assert_eq!(run.stdout, program.alone().run().exits(0).stdout);
    assert!(run.result().gaps("refused-hook").is_empty(), "{run}");
}

fn linked(toolchain: Toolchain, (defines, library): (&str, &str)) {
    check(&compile(toolchain, "other_allocators.cpp", &format!("-O2 {defines} {library}")));
}

per_toolchain!([Gcc], linked, {
    shared_jemalloc: (JEMALLOC, "-ljemalloc"),
    static_jemalloc: (JEMALLOC, "-l:libjemalloc_pic.a"),
    shared_tcmalloc: (TCMALLOC, "-ltcmalloc"),
    static_tcmalloc: (TCMALLOC, "-l:libtcmalloc_minimal.a"),
    shared_mimalloc: (MIMALLOC, "-lmimalloc"),
});

#[test]
fn what_an_allocator_keeps_for_itself_is_shown_only_if_asked_for() {
    let program = compile(Gcc, "other_allocators.cpp", &format!("-O2 {TCMALLOC} -l:libtcmalloc_minimal.a"));
    let lost = |options| program.tapline(options).run().result().bytes(Lost);
    assert_eq!(lost("leaks --no-default-suppressions") - lost("leaks"), 8);
}

#[test]
fn static_mimalloc() {
    let mimalloc = testkit::package_dir("libmimalloc-sys").join("mimalloc");
    let build = Gcc.build("leaks/other_allocators.cpp").source(mimalloc.join("src/static.c"));
    let build = build.flags(&format!("-O1 -fno-builtin -DNDEBUG -DMI_MALLOC_OVERRIDE {MIMALLOC}"));
    let build = build.flag(format!("-I{}", mimalloc.join("include").display()));
    check(&build.program());
}

/// Renamed as the jemalloc crates build it.
#[test]
fn a_prefixed_jemalloc_as_rusts_global_allocator() {
    let scratch = Scratch::new();
    let names = "malloc calloc realloc free posix_memalign aligned_alloc memalign valloc mallocx rallocx xallocx \
                 sallocx dallocx sdallocx nallocx malloc_usable_size";
    let renames = names.split_whitespace().map(|name| format!("--redefine-sym={name}=_rjem_{name}"));
    let objcopy = System::Linux.command("objcopy").args(renames).arg("/usr/lib/x86_64-linux-gnu/libjemalloc_pic.a");
    objcopy.arg("librenamed.a").dir(&scratch).run().exits(0);
    let flags = format!("-O --cfg jemalloc -L {} -l static=renamed -l m", scratch.path().display());
    let result = marks::run_and_check(&Rustc.compile("leaks/leaky.rs", &flags), "").result();
    assert_eq!(result.sites_of(Lost)[0].allocator, "_rjem_mallocx");
}
