//! Races, run many times while other threads keep every core busy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{hint, thread};

use testkit::prelude::*;

use super::{Soak, attempt};
use crate::program;

pub struct Race {
    /// `race-` and the mode of `races.c`.
    pub name: &'static str,
    about: &'static str,
}

pub const RACES: &[Race] = &[
    Race { name: "race-exit", about: "exit while threads allocate" },
    Race { name: "race-fork", about: "threads that fork and allocate" },
    Race { name: "race-signal", about: "a storm of real-time signals" },
    Race { name: "race-breakpoint", about: "threads that reach new lines together" },
    Race { name: "race-attach", about: "attach amid thread creation and dlopen" },
];

pub fn run(soak: &Soak, race: &Race) -> String {
    let racer = Gcc.compile(program("races.c"), "");
    let mode = race.name.trim_start_matches("race-");
    let failed = under_load(|| (0..soak.runs).filter(|_| attempt(|| once(soak, &racer, mode)).is_none()).count());
    assert!(failed == 0, "{failed} of {} runs failed: {}", soak.runs, race.about);
    format!("{} runs, all exact: {}", soak.runs, race.about)
}

fn once(soak: &Soak, racer: &Artifact, mode: &str) {
    let check = System::Linux.command(&soak.tapline).args(["check", "--export", "text"]);
    let run = if mode == "attach" {
        let mut target = racer.alone().arg(mode).spawn();
        let mut tapline = check.option("--pid", target.announced_pid()).spawn();
        tapline.wait_for("attached to");
        target.send("");
        target.wait_for("done");
        #[cfg(unix)]
        tapline.signal("INT");
        let run = tapline.finish();
        target.finish().exits(0);
        run
    } else {
        let run = check.arg("--").arg(racer).arg(mode).run();
        assert!(run.stdout == "done\n", "{run}");
        run
    };
    let run = run.exits(23);
    let result = run.result();
    assert!(result.bytes(Lost) + result.bytes(Indirect) == 100, "{run}");
    assert_eq!(result.site_at("races.c", racer.line("leak")).kind, Lost);
    let lines = result.lines("races.c");
    assert!(lines.hit.contains(&racer.line("leak")) && lines.missed.contains(&racer.line("never")), "{lines:?}");
}

fn under_load<T>(work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(2, usize::from) {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}
