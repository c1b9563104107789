//! The threads behind the live view: one runs the target, one samples it, and one writes each snapshot.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tapline_model::Report;

use crate::commands::Job;
use crate::run::{Outcome, Remote};
use crate::snapshots::Recorder;
use crate::{exit, terminal};

const SAMPLE_PERIOD: Duration = Duration::from_secs(1);

pub struct Worker {
    pub job: Job,
    pub samples: Receiver<Report>,
    /// What tapline would otherwise have said on standard error.
    pub notes: Receiver<String>,
    remote: Remote,
    recorder: Arc<Recorder>,
    run: JoinHandle<Option<Outcome>>,
}

impl Worker {
    /// Returns once the target is attached.
    pub fn start(job: Job) -> Result<Worker> {
        let notes = terminal::divert();
        let (announce, started) = mpsc::channel();
        let own_job = job.clone();
        // A tracer must stay on the thread that made it.
        let run = thread::spawn(move || match own_job.start() {
            Ok((mut run, recorder)) => {
                let _ = announce.send(Ok((run.remote(), recorder.clone())));
                Some(own_job.watch(&mut run, &recorder))
            }
            Err(error) => announce.send(Err(error)).ok().and(None),
        });
        let (remote, recorder) = started.recv().map_err(|_| bug())??;
        let (deliver, samples) = mpsc::sync_channel(1);
        let sampler = remote.clone();
        thread::spawn(move || sample(&sampler, &deliver));
        Ok(Worker { job, samples, notes, remote, recorder, run })
    }

    /// A note follows when it has been written.
    pub fn snapshot(&self) {
        let recorder = self.recorder.clone();
        thread::spawn(move || recorder.take_or_warn());
    }

    pub fn is_over(&self) -> bool {
        self.run.is_finished()
    }

    pub fn detach(&self) {
        self.remote.detach();
    }

    /// Waits for the end of the run, and finishes as `tapline leaks` does.
    pub fn conclude(self) -> Result<i32> {
        let outcome = self.run.join().ok().flatten().ok_or_else(bug)?;
        let exit_code = outcome.report.runs.first().and_then(|run| run.exit_code);
        Ok(exit::combine(self.job.conclude(outcome, &self.recorder), exit_code))
    }
}

fn sample(remote: &Remote, deliver: &SyncSender<Report>) -> Option<()> {
    loop {
        let start = Instant::now();
        let sample = remote.sample()?;
        // A huge heap is sampled less often, so that watching stays cheap.
        let pause = SAMPLE_PERIOD.max(start.elapsed() * 4);
        deliver.send(sample).ok()?;
        thread::sleep(pause);
    }
}

fn bug() -> anyhow::Error {
    anyhow!("the run broke off; this is a bug in tapline, please report it")
}
