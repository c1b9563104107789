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
fn shared_memory_that_was_not_read_is_named_beside_the_leaks() {
    let program = Gcc.compile("leaks/unread_shared.c", "-fno-builtin");
    program.tapline("leaks").run().exits(23).says("only shared pages that its process has not mapped in");
}

#[test]
fn no_clone_is_made_that_a_server_could_inherit() {
    for (arguments, expected) in [(&[][..], "was cloned: 1"), (&["adopts"], "was cloned: 0")] {
        let mut running = Gcc.compile("leaks/subreaper.c", "-fno-builtin").tapline("leaks").args(arguments).spawn();
        take_snapshot(running.announced_pid());
        running.send("");
        assert_eq!(running.finish().exits(0).stdout.lines().last(), Some(expected));
    }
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
    attach_and_fill_as(build(Gcc, "large_heap").alone())
}

fn attach_and_fill_as(command: Cmd) -> (Server, Running) {
    let mut server = Server::start(command);
    let tapline = server.attach("leaks --export text");
    server.obey("fill");
    (server, tapline)
}

/// Starts a snapshot, and stops tapline in the middle of its analysis. Gives the clone that it is reading.
fn stop_in_analysis(server: &Server, tapline: &mut Running) -> (u32, Running) {
    loop {
        let mut request = System::Linux.tapline("snapshot").arg(server.pid).spawn();
        let is_reading = |clone: &u32| {
            let is_ready = fs::read_to_string(format!("/proc/{clone}/oom_score_adj")).is_ok_and(|is| is == "1000\n");
            is_ready && field_of(*clone, "State").is_some_and(|state| state.starts_with('t'))
        };
        let mut clone = None;
        tapline.wait_until("a clone, or the snapshot's end", || {
            clone = children_of(server.pid).into_iter().find(is_reading);
            !request.is_alive() || (clone.is_some() && server.status("State").starts_with('S'))
        });
        tapline.signal("STOP");
        let tracer = tapline.pid();
        tapline.wait_until("its stop", || field_of(tracer, "State").unwrap().starts_with('T'));
        match clone.filter(|clone| is_reading(clone) && server.status("State").starts_with('S')) {
            Some(clone) => return (clone, request),
            None => tapline.signal("CONT"),
        }
        request.finish().exits(0);
        assert!(!tapline.dir.join("tapline-report/snapshot-20.json").exists(), "it never ran beside a clone");
    }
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

#[test]
fn a_program_that_is_started_during_the_last_scan_inherits_no_zombie() {
    let (mut server, mut tapline) = attach_and_fill();
    tapline.signal("INT");
    tapline.wait_until("the detach", || server.status("TracerPid") == "0");
    // It may have ended by now. Or it may have seized the server again, which then cannot go on until tapline does.
    let tracer = tapline.pid();
    let signal = |name: &str| System::Linux.command("sh").arg("-c").arg(format!("kill -s {name} {tracer}")).run();
    signal("STOP");
    tapline.wait_until("its stop", || field_of(tracer, "State").is_none_or(|state| state.starts_with(['T', 'Z'])));
    if server.status("TracerPid") == "0" {
        server.obey("start again");
        while server.status("Name") != "cat" {
            std::thread::yield_now();
        }
    }
    signal("CONT");
    assert_whole_heap(&tapline.finish().exits(23).result());
    assert_eq!(children_of(server.pid), [0; 0]);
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

#[test]
fn the_program_runs_on_during_the_analysis_which_sees_it_as_it_was() {
    let (mut server, mut tapline) = attach_and_fill();
    let (clone, request) = stop_in_analysis(&server, &mut tapline);
    assert_eq!(field_of(clone, "Name").unwrap(), "tapline-clone");
    assert_eq!(fs::read_dir(format!("/proc/{clone}/fd")).unwrap().count(), 0);
    server.obey("empty");
    tapline.signal("CONT");
    request.finish().exits(0);
    server.finish();
    assert_whole_heap(tapline.finish().exits(23).snapshots().last().unwrap());
}

#[test]
fn a_clone_dies_with_tapline_and_the_program_does_not() {
    let (mut server, mut tapline) = attach_and_fill();
    let (clone, _request) = stop_in_analysis(&server, &mut tapline);
    tapline.kill();
    let is_dead = || field_of(clone, "State").is_none_or(|state| state.starts_with('Z'));
    server.running.wait_until("the clone's death", is_dead);
    server.obey("empty");
    server.finish();
}

#[test]
fn a_clone_that_is_killed_invents_no_leak() {
    let (mut server, mut tapline) = attach_and_fill();
    let (clone, request) = stop_in_analysis(&server, &mut tapline);
    System::Linux.command("sh").arg("-c").arg(format!("kill -s KILL {clone}")).run().exits(0);
    tapline.wait_until("the clone's death", || field_of(clone, "State").unwrap().starts_with('Z'));
    tapline.signal("CONT");
    let answer = request.finish();
    tapline.wait_until("the clone's end", || children_of(server.pid).is_empty());
    server.obey("look");
    server.finish();
    let run = tapline.finish().exits(23);
    assert_whole_heap(&run.result());
    // The analysis may just have read its last page.
    match run.snapshots().pop() {
        Some(snapshot) => assert_whole_heap(&snapshot),
        None => drop(answer.exits(125).says("the clone that held it was killed")),
    }
}

#[test]
fn a_supervisor_that_inherits_a_clone_sees_no_crash() {
    let (mut server, mut tapline) = attach_and_fill_as(build(Gcc, "large_heap").alone().arg("supervised"));
    let (_clone, _request) = stop_in_analysis(&server, &mut tapline);
    server.obey("quit");
    tapline.signal("CONT");
    server.finish();
    assert_whole_heap(&tapline.finish().exits(23).result());
}
