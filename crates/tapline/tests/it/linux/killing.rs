//! SIGKILL for tapline or its target. The sleeps here choose the moment of a kill, and wait for nothing.

use std::time::{Duration, Instant};

use testkit::prelude::*;

use super::races::{frantic_server, repeats};
use super::{Server, interrupt};

#[test]
fn a_target_survives_tapline_being_killed_at_any_moment() {
    let words = "leaks --duration 10ms --export folded";
    let (server, start) = (frantic_server(), Instant::now());
    server.approach(words).finish();
    let whole_run = start.elapsed();
    server.finish();
    for round in 0..repeats() {
        // The first attach to a process does the most.
        let mut server = frantic_server();
        for attempt in 0..3 {
            // Multiples of the golden ratio spread evenly, however many there are.
            let moment = (f64::from(3 * round + attempt) * 0.618_033_988_75).fract();
            let mut tapline = server.approach(words);
            while server.status("TracerPid") == "0" && tapline.is_alive() {
                std::thread::sleep(Duration::from_micros(100));
            }
            std::thread::sleep(whole_run.mul_f64(moment * moment));
            tapline.kill();
            tapline.finish();
            server.obey("load");
        }
        interrupt(server.attach("leaks --export folded"), "INT");
        // An injected call that was cut short stays behind, after the last instruction of a page.
        server.obey("check all but padding");
        server.finish();
    }
}

/// Returns when at least `count` snapshots are written, and the next is under way.
fn amid_snapshots(server: &Server, command: &str, count: u32) -> Running {
    let mut tapline = server.attach(&format!("{command} --interval 1ms --export folded"));
    (0..count).for_each(|_| _ = tapline.wait_for("snapshot-"));
    tapline
}

fn pause(round: u32) {
    std::thread::sleep(Duration::from_millis((round * 37 % 100).into()));
}

#[test]
fn a_killed_tapline_leaves_only_whole_snapshots() {
    let mut server = frantic_server();
    for round in 0..repeats() {
        let mut tapline = amid_snapshots(&server, "leaks", 2);
        pause(round);
        tapline.kill();
        assert!(tapline.finish().snapshots().len() >= 2);
        server.obey("load");
    }
    server.finish();
}

#[test]
fn a_target_may_be_killed_at_any_moment() {
    for round in 0..repeats() {
        let mut server = frantic_server();
        let tapline = amid_snapshots(&server, "check", round % 3);
        pause(round);
        server.running.kill();
        let run = tapline.finish().exits(128 + 9);
        assert!(!run.result().gaps("late-attach").is_empty(), "{run}");
        assert_eq!(run.snapshots().len(), run.stderr.matches("wrote tapline-report/snapshot-").count(), "{run}");
    }
}
