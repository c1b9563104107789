//! Races and faults. `TAPLINE_TEST_REPEAT` says how often each is tried.

use std::time::{Duration, Instant};

use testkit::prelude::*;

use super::{LEAK, Server, build, check_case, interrupt, plugin};

pub fn repeats() -> u32 {
    std::env::var("TAPLINE_TEST_REPEAT").map_or(3, |count| count.parse().expect("TAPLINE_TEST_REPEAT is a number"))
}

macro_rules! races {
    ($($case:ident),+) => {$(
        #[test]
        fn $case() {
            let program = build(Gcc, "races");
            (0..repeats()).for_each(|_| check_case(&program, stringify!($case), stringify!($case), 0));
        }
    )+};
}

races!(
    exit_while_threads_allocate,
    exit_while_threads_multiply,
    fork_storm,
    signal_storm,
    threads_race_to_one_line,
    threads_race_to_execute
);

fn frantic_server() -> Server {
    Server::start(build(Gcc, "server").alone().arg("frantic").arg(plugin(Gcc, "first", 100)))
}

#[test]
fn attach_amid_threads_libraries_forks_and_signals() {
    let mut server = frantic_server();
    for _ in 0..repeats() {
        let tapline = server.attach("check --export folded");
        server.obey("leak");
        let run = interrupt(tapline, "INT").exits(23);
        let results = run.result();
        let own = results.sites_of(Lost).into_iter().filter(|site| site.pid == server.pid);
        assert_eq!(own.map(|site| site.bytes).sum::<u64>(), LEAK, "{run}");
        server.obey("check");
    }
    server.finish();
}

#[test]
fn attach_amid_execs() {
    let mut target = build(Gcc, "races").alone().arg("executes_for_ever").spawn();
    target.wait_for("executing");
    for _ in 0..3 * repeats() {
        let tapline = System::Linux.tapline("cover --duration 1ms --export lcov").option("--pid", target.pid());
        tapline.run().exits(0).says("attached to");
    }
    let output = format!("/proc/{}/fd/1", target.pid());
    let before = target.stdout().len() as u64;
    target.wait_until("its next round", || std::fs::metadata(&output).is_ok_and(|file| file.len() > before));
}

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

#[test]
fn a_target_may_be_killed_at_any_moment() {
    for round in 0..repeats() {
        let mut server = frantic_server();
        let tapline = server.attach("check --interval 1ms --export folded");
        std::thread::sleep(Duration::from_millis((round * 37 % 100).into()));
        server.running.kill();
        let run = tapline.finish().exits(128 + 9);
        assert!(!run.result().gaps("late-attach").is_empty(), "{run}");
    }
}
