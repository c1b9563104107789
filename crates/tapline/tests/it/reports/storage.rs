//! Writing to awkward places.

use std::fs;

use testkit::prelude::*;

use crate::cli::{order, puppet};

fn result(lines: u32) -> String {
    let file = serde_json::json!({ "path": "/a.c", "hit": Vec::from_iter(1..=lines), "missed": [] });
    serde_json::json!({ "format": 1, "coverage": { "modules": [{ "path": "/a", "files": [file] }] } }).to_string()
}

/// Runs a shell command in which `$0` is tapline.
fn shell(scratch: &Scratch, script: &str) -> Run {
    System::Linux.command("sh").args(["-c", script]).arg(System::Linux.tapline_path()).dir(scratch).run()
}

#[test]
fn running_out_of_room_is_an_error_that_leaves_the_earlier_result_whole() {
    let scratch = Scratch::new();
    scratch.write("small.json", result(1));
    scratch.write("large.json", result(10_000));
    shell(&scratch, r#""$0" report small.json"#).exits(0);
    let list = || shell(&scratch, "ls -A tapline-report").stdout.clone();
    let (earlier, files) = (scratch.read("tapline-report/result.json"), list());

    // A limit on the size of files fails a write halfway, as a full disk does, and needs no rights to set up.
    shell(&scratch, r#"trap '' XFSZ; ulimit -f 8; "$0" report large.json"#)
        .exits(125)
        .says("result.json")
        .says("make room");
    assert_eq!((scratch.read("tapline-report/result.json"), list()), (earlier, files));

    shell(&scratch, r#""$0" report large.json --export lcov:- >/dev/full"#).exits(125).says("No space left");
}

#[test]
fn a_disk_that_fills_during_a_run_costs_no_earlier_file_and_spares_the_program() {
    let script = r#"mkdir disk && mount -t tmpfs -o size=256k none disk && cd disk || exit
        "$0" leaks -q --export text -- "$1" && "$0" leaks --export text -- "$1" leak serve
        echo "exit code $?"; read line"#;
    let namespace = System::Linux.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]);
    let mut shell = namespace.arg(System::Linux.tapline_path()).arg(puppet(Gcc)).spawn();
    let snapshot = System::Linux.tapline("snapshot").arg(shell.announced_pid());
    let folder = format!("/proc/{}/cwd/tapline-report", shell.pid());
    let read = |name| fs::read(format!("{folder}/{name}")).unwrap();
    snapshot.clone().run().exits(0);
    let earlier = ["result.json", "snapshot-1.json"].map(read);

    // One page stays free, so that a write fails halfway.
    let (spare, filler) = (format!("{folder}/../spare"), format!("{folder}/../filler"));
    fs::write(&spare, [1; 4096]).unwrap();
    fs::write(filler, vec![1; 256 << 10]).unwrap_err();
    fs::remove_file(spare).unwrap();
    ["grow", "hoard"].into_iter().for_each(|it| order(&mut shell, it));
    snapshot.run().exits(125).says("snapshot-2.json").says("No space left");
    order(&mut shell, "grow");
    shell.send("exit:0");
    assert_eq!(shell.wait_for("exit code"), "exit code 125");

    assert!(["result.json", "snapshot-1.json"].map(read) == earlier);
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(Vec::from_iter(names.filter(|name| name.contains("draft") || name == "snapshot-2.json")), [""; 0]);
    shell.finish().says("77 bytes");
}

#[test]
fn an_export_to_an_open_file_is_added_to_it() {
    let scratch = Scratch::new();
    scratch.write("small.json", result(1));
    for (path, redirection) in [("/dev/stdout", ">>"), ("/dev/stderr", "2>>"), ("/dev/fd/5", "5>>")] {
        scratch.write("log", "earlier\n");
        shell(&scratch, &format!(r#""$0" report -q small.json --export lcov:{path} {redirection}log"#)).exits(0);
        assert!(scratch.read("log").starts_with("earlier\nTN:\n"), "{path}");
    }
}
