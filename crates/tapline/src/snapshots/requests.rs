//! Both ends of the exchange by which one tapline asks another for a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use tapline_core::Pid;
use tapline_process::control;

use super::Recorder;
use crate::terminal;

const REQUEST: &str = "snapshot";
/// An answer is one of these and then the file's path, or the reason why there is none.
const WRITTEN: &str = "written ";
const FAILED: &str = "failed ";
/// Each costs a thread and a descriptor, and a snapshot holds every process, whichever one it was asked through.
const MAX_LISTENERS: usize = 64;

/// Returns the snapshot's path.
pub fn request(pid: Pid) -> Result<String> {
    let answer = control::request(pid, REQUEST)?;
    match (answer.strip_prefix(WRITTEN), answer.strip_prefix(FAILED)) {
        (Some(path), _) => Ok(path.to_owned()),
        (_, Some(reason)) => bail!("the tapline that watches {pid} took no snapshot: {reason}"),
        _ => bail!("the tapline that watches {pid} ended without an answer; see its own messages"),
    }
}

fn answer(recorder: &Recorder, request: &str) -> String {
    if request != REQUEST {
        return format!("{FAILED}it does not know the request; use the same version of tapline");
    }
    match recorder.take() {
        Ok(Some(path)) => format!("{WRITTEN}{}", std::path::absolute(&path).unwrap_or(path).display()),
        Ok(None) => format!("{FAILED}its run has just ended; use its final result"),
        Err(error) => format!("{FAILED}{error}"),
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
                let listener = control::listen(pid, move |request| answer(&recorder, request));
                if let (Err(error), 1) = (&listener, pids.len()) {
                    terminal::warning(format!("`tapline snapshot {pid}` will not work: {error}"));
                }
                self.listeners.insert(pid, listener.ok());
            }
        }
    }
}
