//! Taking a snapshot leaves no trace in the process, whatever its memory is made of.

use std::fs;

use testkit::prelude::*;

use super::permissions::{Public, as_root};
use super::{LEAK, Server, build, interrupt};

/// The blocks that `large_heap.c` holds.
const HELD: u64 = 500_000 * 120 + 3 * 555;

fn take_snapshot(pid: u32) {
    System::Linux.tapline("snapshot").arg(pid).run().exits(0);
}

/// Runs a program that answers each line with a figure. A snapshot must not change that.
fn figure_after_snapshot(name: &str, label: &str) -> (String, Run) {
    let mut running = build(Gcc, name).tapline("leaks --export text").spawn();
    take_snapshot(running.announced_pid());
    running.send("");
    (running.wait_for(label), running.finish().exits(0))
}

#[test]
fn holes_in_shared_memory_stay_holes_and_its_pages_hold_blocks() {
    let (figure, run) = figure_after_snapshot("sparse_shared_memory", "in use:");
    assert_eq!(figure, "in use: 68 KiB");
    assert_eq!((run.snapshots()[0].bytes(Lost), run.result().bytes(Lost)), (0, 0), "{run}");
}

#[test]
fn a_userfaultfd_handler_hears_nothing_of_a_scan() {
    let (figure, run) = figure_after_snapshot("userfaultfd", "events:");
    assert_eq!(figure, "events: 2");
    assert!(run.snapshots()[0].bytes(Reachable) >= 48 << 20, "{run}");
}

#[track_caller]
fn assert_whole_heap(results: &Results) {
    assert_eq!((results.bytes(Lost), results.bytes(Indirect)), (LEAK, 0));
    assert!(results.bytes(Reachable) >= HELD, "{}", results.bytes(Reachable));
}

/// Zombies too.
fn children_of(pid: u32) -> Vec<u32> {
    let numbers = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    numbers.filter(|child| field_of(*child, "PPid") == Some(pid.to_string())).collect()
}

fn field_of(pid: u32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

fn attach_and_fill() -> (Server, Running) {
    let mut server = Server::start(build(Gcc, "large_heap").alone());
    let tapline = server.attach("leaks --export text");
    server.obey("fill");
    (server, tapline)
}

#[test]
fn a_launched_program_is_cloned_whole_and_never_knows() {
    let mut server = Server::start(build(Gcc, "large_heap").tapline("leaks --export text"));
    server.obey("fill");
    take_snapshot(server.pid);
    server.obey("look");
    let tapline = server.running.pid();
    server.running.wait_until("the clone's end", || children_of(tapline) == [server.pid]);
    let run = server.running.finish().exits(23);
    assert_whole_heap(&run.snapshots()[0]);
    assert_whole_heap(&run.result());
}

#[test]
fn neither_a_snapshot_nor_a_detach_leaves_a_zombie() {
    let (mut server, mut tapline) = attach_and_fill();
    take_snapshot(server.pid);
    tapline.wait_until("the clone's end", || children_of(server.pid).is_empty());
    let run = interrupt(tapline, "INT").exits(23);
    assert_whole_heap(&run.snapshots()[0]);
    assert_whole_heap(&run.result());
    assert_eq!((children_of(server.pid), server.status("TracerPid")), (vec![], "0".into()));
    server.obey("look");
    server.finish();
}

/// Root can suspend the filter, and any other user must do without a clone.
#[test]
fn a_filter_that_kills_for_a_clone_is_not_provoked() {
    let public = Public::new();
    let program = build(Gcc, "large_heap").copy_to(&public.scratch);
    let as_root = |words: &str| as_root().arg(System::Linux.tapline_path()).args(words.split(' '));
    for tapline in [&as_root as &dyn Fn(&str) -> Cmd, &|words| public.tapline(words)] {
        let mut server = Server::start(tapline("leaks --export text --").arg(&program.path));
        server.obey("fill and confine");
        tapline("snapshot").arg(server.pid).run().exits(0);
        server.obey("look");
        assert_whole_heap(&server.running.finish().exits(23).snapshots()[0]);
    }
}

#[test]
fn without_room_for_a_copy_the_process_is_read_in_place() {
    let script = "echo 'MemAvailable: 1000 kB' > meminfo && mount --bind meminfo /proc/meminfo && exec \"$@\"";
    let tapline = as_root().args(["unshare", "--mount", "sh", "-c", script, "sh"]).arg(System::Linux.tapline_path());
    let mut server =
        Server::start(tapline.args(["leaks", "--export", "text", "--"]).arg(build(Gcc, "large_heap").path));
    server.obey("fill");
    as_root().arg(System::Linux.tapline_path()).arg("snapshot").arg(server.pid).run().exits(0);
    server.obey("look");
    let run = server.running.finish().exits(23);
    assert_whole_heap(&run.snapshots()[0]);
    assert_whole_heap(&run.result());
}
