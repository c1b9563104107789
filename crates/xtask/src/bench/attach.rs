//! The pause of attaching, as the target itself feels it.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use testkit::Toolchain::Gcc;
use testkit::{Running, System};

use super::{Bench, figure_in, median};
use crate::program;

const JOBS: [&str; 3] = ["leaks", "cover", "check"];

pub fn run(bench: &Bench) -> Result<()> {
    let busy = Gcc.compile(program("pause.c"), "-O2");
    let pause = |job: Option<&str>| {
        let mut target = busy.alone().spawn();
        let pid = target.announced_pid();
        longest_pause(&mut target)?;
        let Some(job) = job else {
            thread::sleep(Duration::from_millis(200));
            return longest_pause(&mut target);
        };
        let mut tapline = System::Linux.command(&bench.tapline).arg(job).option("--pid", pid).spawn();
        tapline.wait_for("attached to");
        let pause = longest_pause(&mut target);
        target.finish().exits(0);
        tapline.finish().exits(0);
        pause
    };
    let entrants = || [None].into_iter().chain(JOBS.map(Some));
    let rounds = (0..bench.rounds).map(|_| entrants().map(pause).collect()).collect::<Result<Vec<Vec<f64>>>>()?;
    println!("  {:16}{:>14}{:>14}", "", "median ms", "longest ms");
    for (index, job) in entrants().enumerate() {
        let pauses = || rounds.iter().map(|round| round[index]);
        println!("  {:16}{:14.2}{:14.2}", job.unwrap_or("alone"), median(pauses()), pauses().fold(0.0, f64::max));
    }
    Ok(())
}

pub fn longest_pause(target: &mut Running) -> Result<f64> {
    target.send("");
    figure_in(&target.wait_for("pause_ms="), "pause_ms").context("the program printed no number")
}
