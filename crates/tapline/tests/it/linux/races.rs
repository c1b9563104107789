//! Races. `TAPLINE_TEST_REPEAT` says how often each is tried.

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

/// Looks at the file `name` that `/proc` has for each thread.
fn every_thread(pid: u32, name: &str, holds: impl Fn(&str) -> bool) -> bool {
    let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    threads.all(|thread| std::fs::read_to_string(thread.unwrap().path().join(name)).is_ok_and(|text| holds(&text)))
}

/// The breakpoint resets the handler for `SIGTRAP`, and only threads that have trapped are there to put it back.
/// tapline is stopped while the scene is set, so that it finds the traps and the signals at once.
#[test]
fn signals_that_wait_behind_two_traps_arrive_as_they_were_sent() {
    let program = build(Gcc, "signals");
    for case in [
        "breakpoint_then_own_trap",
        "own_trap_then_breakpoint",
        "own_trap_and_a_sent_one",
        "one_breakpoint_hides_two_traps",
    ] {
        for is_job_stopped in [false, true] {
            let mut tapline = program.tapline("cover --export lcov").arg(case).spawn();
            let (own_pid, pid) = (tapline.pid(), tapline.announced_pid());
            let send = |name| System::Linux.command("sh").arg("-c").arg(format!("kill -s {name} {pid}")).run().exits(0);
            let is_reading = |call: &str| call.starts_with("0 0x0 ");
            tapline.wait_until("both reads", || every_thread(pid, "syscall", is_reading));
            tapline.signal("STOP");
            tapline.wait_until("its stop", || every_thread(own_pid, "stat", |stat| stat.contains(") T ")));
            tapline.send("x");
            tapline.wait_until("both traps", || every_thread(pid, "stat", |stat| stat.contains(") t ")));
            (0..4).for_each(|_| drop(send("RTMAX")));
            if case == "own_trap_and_a_sent_one" {
                program.alone().arg("send_a_trap").arg(pid.to_string()).run().exits(0);
            }
            if is_job_stopped {
                send("STOP");
            }
            tapline.signal("CONT");
            if is_job_stopped {
                let is_taken = |status: &str| !status.contains("ShdPnd:\t8000000000040000");
                tapline.wait_until("the job's stop", || every_thread(pid, "status", is_taken));
                send("CONT");
            }
            assert_eq!(tapline.finish().exits(0).stdout.lines().last(), Some("passed"));
        }
    }
}

pub fn frantic_server() -> Server {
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
