//! tapline beside the program alone and beside each peer that is installed.

mod attach;
mod contest;
mod workloads;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use workloads::WORKLOADS;

use crate::arguments::Arguments;
use crate::tools;

pub struct Bench {
    tapline: String,
    rounds: usize,
    /// Multiplies the size of every workload.
    scale: f64,
}

impl Bench {
    fn scaled(&self, size: u32) -> u64 {
        (f64::from(size) * self.scale).round().max(1.0) as u64
    }
}

pub fn run(words: &[String]) -> Result<ExitCode> {
    let mut arguments = Arguments::new(words);
    let (rounds, scale) = (arguments.value("--rounds", 5)?, arguments.value("--scale", 1.0)?);
    let chosen = arguments.choose(WORKLOADS, |workload| workload.0)?;
    ensure!(rounds > 0, "--rounds must be at least 1");
    testkit::setup::debian::install(&["g++", "time"])?;
    let bench = Bench { tapline: tools::tapline_to_try(true)?, rounds, scale };
    for (name, about, workload) in chosen {
        println!("\n{name}: {about}");
        workload(&bench)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The number after `name=` in what a program printed.
fn figure_in(text: &str, name: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}
