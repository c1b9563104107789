//! Taking a run's snapshots.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tapline_model::{History, Report};
use tapline_report::Output;

use crate::delivery::Delivery;
use crate::run::Remote;
use crate::terminal;

/// Numbers and writes a run's snapshots. It works on the thread that asks, never on the run's own.
pub struct Recorder {
    delivery: Delivery,
    output: Output,
    remote: Remote,
    series: Mutex<Series>,
}

#[derive(Default)]
struct Series {
    last_number: u32,
    history: History,
}

impl Recorder {
    pub fn new(delivery: Delivery, output: Output, remote: Remote) -> Recorder {
        Recorder { delivery, output, remote, series: Mutex::default() }
    }

    pub fn output(&self) -> &Output {
        &self.output
    }

    /// `None` if the run is over.
    pub fn take(&self) -> Result<Option<PathBuf>> {
        let mut series = self.series();
        let Some(mut report) = self.remote.snapshot().transpose()? else { return Ok(None) };
        let number = self.output.folder.snapshot_after(series.last_number);
        report.runs[0].snapshot = Some(number);
        let path = self.output.folder.save(&report)?;
        series.last_number = number;
        series.history.record(&report);
        for export in self.delivery.exports.iter().filter(|export| export.is_series()) {
            self.output.export(export, &report, &self.delivery.options)?;
        }
        terminal::note(format!("wrote {}", path.display()));
        Ok(Some(path))
    }

    pub fn take_or_warn(&self) {
        if let Err(error) = self.take() {
            terminal::warning(format!("a snapshot was lost: {error}"));
        }
    }

    /// Takes snapshots until the returned value is dropped.
    pub fn repeat(self: &Arc<Recorder>, interval: Duration) -> Sender<()> {
        let (running, stopped) = mpsc::channel();
        let recorder = self.clone();
        thread::spawn(move || {
            let mut wait = interval;
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let start = Instant::now();
                recorder.take_or_warn();
                // However slow snapshots are, the targets get to run between them.
                let taken = start.elapsed();
                wait = interval.saturating_sub(taken).max(taken.min(interval));
            }
        });
        running
    }

    /// Completes the final result. Waits for a snapshot that is still being written.
    pub fn add_history(&self, report: &mut Report) {
        let mut history = std::mem::take(&mut self.series().history);
        if !history.moments.is_empty() {
            history.record(report);
            report.history = history;
        }
    }

    fn series(&self) -> MutexGuard<'_, Series> {
        self.series.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
