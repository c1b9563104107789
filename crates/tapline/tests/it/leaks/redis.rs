//! A server that others wrote, under load. Debian's is stripped, and uses jemalloc.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use testkit::prelude::*;

const LOOPBACK: &str = "127.0.0.1";

struct Client(BufReader<TcpStream>);

impl Client {
    /// For requests whose reply is one line.
    fn ask(&mut self, request: &str) -> String {
        let mut reply = String::new();
        self.0.get_mut().write_all(format!("{request}\r\n").as_bytes()).unwrap();
        self.0.read_line(&mut reply).unwrap();
        reply.trim().to_owned()
    }

    #[track_caller]
    fn sees_progress(&mut self, load: &mut Running) {
        let before = self.ask("INCRBY load 0");
        load.wait_until("its next request", || self.ask("INCRBY load 0") != before);
    }
}

#[test]
fn a_diff_shows_the_keys_added_under_load() {
    let port = TcpListener::bind((LOOPBACK, 0)).unwrap().local_addr().unwrap().port();
    let start = |program, words: String| System::Linux.command(program).args(words.split(' '));
    let mut server = start("redis-server", format!("--bind {LOOPBACK} --port {port}")).args(["--save", ""]).spawn();
    server.wait_for("Ready to accept connections");
    let mut client = Client(BufReader::new(TcpStream::connect((LOOPBACK, port)).unwrap()));
    let mut load = start("redis-benchmark", format!("-h {LOOPBACK} -p {port} -c 4 -l -q INCR load")).spawn();
    client.sees_progress(&mut load);

    let mut watcher = System::Linux.tapline("leaks").attach(server.pid());
    for round in 0..3 {
        (0..2000).for_each(|key| assert_eq!(client.ask(&format!("SET key:{round}:{key} {}", "v".repeat(500))), "+OK"));
        System::Linux.tapline("snapshot").arg(server.pid()).run().exits(0);
        client.sees_progress(&mut load);
    }
    watcher.signal("INT");
    let run = watcher.finish().exits(0);
    client.sees_progress(&mut load);
    drop(load);
    assert_eq!(client.ask("DBSIZE"), ":6001");

    let snapshots = (1..=3).map(|number| format!("tapline-report/snapshot-{number}.json"));
    let diff = System::Linux.tapline("diff --export json:-").args(snapshots).dir(&run.dir).run().exits(0);
    let diff: serde_json::Value = serde_json::from_str(&diff.stdout).unwrap();
    let top = &diff["leaks"]["stacks"][0];
    assert_eq!(top["steady"], true, "{top:#}");
    assert!(top["bytes"].as_i64().unwrap() >= 4000 * 500, "{top:#}");
}
