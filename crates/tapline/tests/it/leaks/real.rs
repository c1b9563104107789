//! Programs that others wrote.

use testkit::prelude::*;

fn runs_unchanged_and_a_planted_leak_is_found(upstream: Upstream, flags: &str) {
    let program = upstream.program(Gcc, flags);
    let run = program.tapline("leaks").arg(upstream.script()).run().exits(0);
    assert_eq!(run.stdout, program.alone().arg(upstream.script()).run().exits(0).stdout);
    let result = run.result();
    assert_eq!([Lost, Indirect, Possible].map(|kind| result.bytes(kind)), [0; 3]);
    assert!(result.json["leaks"]["processes"][0]["allocations"].as_u64().unwrap() > 1000);

    let result = program.tapline("leaks").arg("--leak").arg(upstream.script()).run().exits(23).result();
    let [site] = result.sites_of(Lost)[..] else { panic!("{:#?}", result.sites) };
    assert_eq!(site.bytes, 1234);
    assert!(site.frames.iter().any(|frame| frame.line == Some(program.line("leak"))), "{site:#?}");
}

#[test]
fn lua() {
    runs_unchanged_and_a_planted_leak_is_found(Upstream::Lua, "-O2");
}

#[test]
fn sqlite() {
    runs_unchanged_and_a_planted_leak_is_found(Upstream::Sqlite, "-O0");
}
