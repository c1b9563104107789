//! tapline beside the program alone and beside each peer that is installed.

mod attach;
mod contest;
#[cfg(unix)]
mod snapshot;
mod workloads;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use workloads::WORKLOADS;

use crate::{choose, tools};

/// Lua's and SQLite's sources lie among cargo's, which `cover` leaves out by default.
const ALL_C_SOURCES: &str = "--include=*.c";

#[derive(clap::Args)]
pub struct Options {
    /// How often each command runs
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Multiplies the size of every workload
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Time only the program and tapline
    #[arg(long)]
    no_peers: bool,
    /// Only the workloads whose names hold these words
    names: Vec<String>,
}

pub struct Bench {
    tapline: String,
    rounds: usize,
    scale: f64,
    has_peers: bool,
}

impl Bench {
    fn scaled(&self, size: u32) -> u64 {
        (f64::from(size) * self.scale).round().max(1.0) as u64
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let chosen = choose(&options.names, WORKLOADS, |workload| workload.0)?;
    testkit::setup::debian::install(&["g++", "time"])?;
    let bench = Bench {
        tapline: tools::tapline_to_try(true)?,
        rounds: options.rounds.get(),
        scale: options.scale,
        has_peers: !options.no_peers,
    };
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
