//! Recording without symbols, and resolving elsewhere.

use std::fs;

use super::*;

/// Records `program`, deletes it, and resolves the result from the folder `symbols` alone.
fn assert_resolves_later(scratch: &Scratch, program: &Artifact) {
    let run = program.tapline("leaks --no-symbols -o recorded").dir(scratch).run().exits(23);
    let recorded = Results::read(scratch.join("recorded/result.json"));
    assert!(recorded.sites_of(Lost).iter().all(|site| site.frames[0].line.is_none()), "{run}");
    fs::remove_file(&program.path).unwrap();

    let report = System::HOST.tapline("report recorded/result.json -o resolved --export text --symbol-path symbols");
    let run = report.dir(scratch).run();
    assert!(scratch.join("resolved/result.json").exists(), "{run}");
    assert_has_shop_leak(&Results::read(scratch.join("resolved/result.json")));
}

#[cfg(unix)]
#[test]
fn from_a_debug_file() {
    let scratch = Scratch::new();
    let program = shop(Gcc, "").copy_to(&scratch);
    tool(&scratch, "mkdir symbols");
    tool(&scratch, "objcopy --only-keep-debug shop symbols/shop.debug");
    tool(&scratch, "strip shop");
    assert_resolves_later(&scratch, &program);
}

#[cfg(unix)]
#[test]
fn from_a_pdb_of_another_name() {
    let scratch = Scratch::new();
    let (program, pdb) = pdbs::without_pdb(&scratch);
    scratch.write("symbols/renamed.pdb", pdb);
    assert_resolves_later(&scratch, &program);
}

per_toolchain!(another_build_at_the_recorded_path_is_not_used, [Gcc, Pdb64], |toolchain| {
    let (old, new) = (shop(toolchain, ""), shop(toolchain, "-O2"));
    let id = open(&old.path).build_id().to_owned();
    let error = library(&[]).open_recorded(&new.path, &id).err().unwrap();
    assert!(error.to_string().contains("from another build"), "{error}");
    assert_is_shop(&library(&[old.dir()]).open_recorded(&new.path, &id).unwrap());
    assert!(library(&[]).open_recorded(&old.path, "../..").is_err());
});
