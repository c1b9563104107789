//! Programs that others wrote.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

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

/// Debian's is stripped, and uses jemalloc.
#[test]
fn a_diff_shows_the_keys_added_to_redis() {
    let mut server =
        System::Linux.command("redis-server").args(["--port", "0", "--unixsocket", "socket", "--save", ""]).spawn();
    server.wait_for("ready to accept connections");
    let mut connection = BufReader::new(UnixStream::connect(server.dir.join("socket")).unwrap());
    let mut ask = |request: &str| {
        let mut reply = String::new();
        connection.get_mut().write_all(format!("{request}\r\n").as_bytes()).unwrap();
        connection.read_line(&mut reply).unwrap();
        reply.trim().to_owned()
    };

    let mut watcher = System::Linux.tapline("leaks").option("--pid", server.pid()).spawn();
    watcher.wait_for("attached to");
    for round in 0..3 {
        (0..2000).for_each(|key| assert_eq!(ask(&format!("SET key:{round}:{key} {}", "v".repeat(500))), "+OK"));
        System::Linux.tapline("snapshot").arg(server.pid()).run().exits(0);
    }
    watcher.signal("INT");
    let run = watcher.finish().exits(0);
    assert_eq!(ask("DBSIZE"), ":6000");

    let snapshots = (1..=3).map(|number| format!("tapline-report/snapshot-{number}.json"));
    let diff = System::Linux.tapline("diff --export json:-").args(snapshots).dir(&run.dir).run().exits(0);
    let diff: serde_json::Value = serde_json::from_str(&diff.stdout).unwrap();
    let top = &diff["leaks"]["stacks"][0];
    assert_eq!(top["steady"], true, "{top:#}");
    assert!(top["bytes"].as_i64().unwrap() >= 4000 * 500, "{top:#}");
    server.kill();
}
