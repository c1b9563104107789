//! Writing when there is no room.

use testkit::prelude::*;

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
