//! `tapline report`.

use testkit::prelude::*;

use super::puppet;

#[test]
fn report_merges_maps_and_judges() {
    let (program, scratch) = (puppet(HOST), Scratch::new());
    let tapline = |words: &str| System::HOST.tapline(words).dir(&scratch);
    program.tapline("cover -o a").arg("leak").dir(&scratch).run().exits(0);
    program.tapline("cover -o b").arg("grow").dir(&scratch).run().exits(0);

    let folder = program.sources[0].parent().unwrap().display();
    let report =
        tapline("report a b/result.json --export lcov --root . --substitute-path").arg(format!("{folder}=moved"));
    let hit = report.run().exits(0).result().lines("moved/puppet.c").hit;
    assert!(hit.contains(&program.line("leak")) && hit.contains(&program.line("grow")));
    assert!(scratch.read("tapline-report/lcov.info").contains("SF:moved/puppet.c\n"));

    tapline("report a b --fail-under 100").run().exits(24);
    tapline("report a --export sarif").run().exits(125).says("needs leaks");
    tapline("report a absent.json").run().exits(125).says("absent.json");
    let diff = tapline("diff a b --export json").run().exits(0).says("diff.json");
    assert!(diff.stdout.contains("puppet.c"), "{diff}");
}

per_toolchain!(symbols_are_resolved_later, [Gcc, Pdb64], |toolchain| {
    let program = puppet(toolchain);
    let recorded = program.tapline("leaks --no-symbols -o raw").arg("leak").run().exits(23);
    let raw = Results::read(recorded.dir.join("raw/result.json"));
    assert!(raw.sites_of(Lost)[0].frames.iter().all(|frame| frame.function.is_none()));
    let report = toolchain.system().tapline("report raw").option("--symbol-path", program.dir()).dir(&recorded.dir);
    assert_eq!(report.run().exits(0).result().site_at("puppet.c", program.line("leak")).bytes, 77);
});
