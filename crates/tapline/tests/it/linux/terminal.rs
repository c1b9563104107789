//! Signals from the user, which must reach a launched program once.

use testkit::prelude::*;

use super::{LEAK, Server, build};

#[test]
fn a_signal_to_tapline_alone_is_forwarded() {
    let mut server = Server::start(build(Gcc, "server").tapline("check").arg("idle"));
    server.obey("leak");
    server.running.signal("TERM");
    server.running.wait_for("result.json");
    assert_eq!(server.running.finish().exits(128 + 15).result().bytes(Lost), LEAK);
}

#[test]
fn a_signal_to_the_whole_group_arrives_once() {
    let mut server = Server::start(build(Gcc, "server").tapline("cover").arg("takes_signals"));
    System::Linux.command("sh").arg("-c").arg(format!("kill -s TERM -- -{}", server.running.pid())).run().exits(0);
    server.running.wait_for("Terminated");
    // Signals are forwarded in order, so a second SIGTERM would come before this one.
    server.running.signal("USR1");
    server.running.wait_for("User defined signal 1");
    assert_eq!(server.running.stdout().matches("Terminated").count(), 1);
    server.finish();
}

#[test]
fn job_control_and_ctrl_c_work_at_a_terminal() {
    let (program, scratch) = (build(Gcc, "server"), Scratch::new());
    let mut terminal = System::Linux.command("script").args(["-qfc", "sh -im", "/dev/null"]).dir(&scratch).spawn();
    terminal.send(&format!("'{}' check -- '{}' idle", System::Linux.tapline_path().display(), program.path.display()));
    terminal.wait_for("my pid is");
    terminal.send("\x1a");
    terminal.wait_for("Stopped");
    terminal.send("fg; echo code $?.");
    terminal.send("leak");
    terminal.wait_for("did leak");
    terminal.send("\x03");
    terminal.wait_for("code 130.");
    assert_eq!(Results::read(scratch.join("tapline-report/result.json")).bytes(Lost), LEAK);
}
