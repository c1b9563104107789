//! Results taken while the targets run: `tapline snapshot`, the side of a run that answers it, and `--interval`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tapline_core::Pid;
use tapline_core::text::printable;
use tapline_process::control;
use tapline_report::Output;
use tapline_report::model::{History, Report};

use super::Reports;
use crate::run::Remote;
use crate::{exit, terminal};

const REQUEST: &str = "snapshot";
/// An answer is one of these and then the file's path, or the reason why there is none.
const WRITTEN: &str = "written ";
const FAILED: &str = "failed ";
/// Each costs a thread and a descriptor, and a snapshot holds every process, whichever one it was asked through.
const MAX_LISTENERS: usize = 64;

pub fn execute(pid: Pid) -> Result<i32> {
    let answer = control::request(pid, REQUEST)?;
    match (answer.strip_prefix(WRITTEN), answer.strip_prefix(FAILED)) {
        (Some(path), _) => terminal::answer(&format!("{}\n", printable(path)))?,
        (_, Some(reason)) => bail!("the tapline that watches {pid} took no snapshot: {reason}"),
        _ => bail!("the tapline that watches {pid} ended without an answer; see its own messages"),
    }
    Ok(exit::SUCCESS)
}

/// Numbers and writes a run's snapshots. It works on the thread that asks, never on the run's own.
pub struct Recorder {
    reports: Reports,
    output: Output,
    remote: Remote,
    series: Mutex<Series>,
}

#[derive(Default)]
struct Series {
    count: u32,
    history: History,
}

impl Recorder {
    pub fn new(reports: Reports, output: Output, remote: Remote) -> Recorder {
        Recorder { reports, output, remote, series: Mutex::default() }
    }

    pub fn output(&self) -> &Output {
        &self.output
    }

    /// `None` if the run is over.
    fn take(&self) -> Result<Option<PathBuf>> {
        let mut series = self.series();
        let Some(mut report) = self.remote.snapshot() else { return Ok(None) };
        report.runs[0].snapshot = Some(series.count + 1);
        let path = self.output.save(&report)?;
        series.count += 1;
        series.history.record(&report);
        for export in self.reports.exports.iter().filter(|export| export.is_series()) {
            self.output.export(export, &report, &self.reports.options)?;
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

    fn answer(&self, request: &str) -> String {
        if request != REQUEST {
            return format!("{FAILED}it does not know the request; use the same version of tapline");
        }
        match self.take() {
            Ok(Some(path)) => format!("{WRITTEN}{}", std::path::absolute(&path).unwrap_or(path).display()),
            Ok(None) => format!("{FAILED}its run has just ended; use its result.json"),
            Err(error) => format!("{FAILED}{error}"),
        }
    }
}

/// Answers `tapline snapshot` under the id of each process that is watched.
pub struct Switchboard {
    recorder: Arc<Recorder>,
    /// `None` where listening failed, so that it is tried only once.
    listeners: BTreeMap<Pid, Option<control::Listener>>,
}

impl Switchboard {
    pub fn new(recorder: Arc<Recorder>) -> Switchboard {
        Switchboard { recorder, listeners: BTreeMap::new() }
    }

    /// `pids` are in order.
    pub fn serve(&mut self, pids: &[Pid]) {
        self.listeners.retain(|pid, _| pids.binary_search(pid).is_ok());
        for &pid in pids {
            if self.listeners.len() < MAX_LISTENERS && !self.listeners.contains_key(&pid) {
                let recorder = self.recorder.clone();
                let listener = control::listen(pid, move |request| recorder.answer(request));
                if let (Err(error), 1) = (&listener, pids.len()) {
                    terminal::warning(format!("`tapline snapshot {pid}` will not work: {error}"));
                }
                self.listeners.insert(pid, listener.ok());
            }
        }
    }
}
