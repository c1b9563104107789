//! A thread that owns some state and does jobs on it in order, so that the tracer's thread never has to.

use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Each job may hold a snapshot. Past this many the sender waits, rather than let them fill the memory.
const BACKLOG: usize = 256;

/// A worker that is held back goes on after this long, so that a sender can never wait for ever on a full backlog.
const MAX_HOLD: Duration = Duration::from_secs(1);

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

pub struct Worker<S>(Option<(SyncSender<Job<S>>, JoinHandle<()>)>);

impl<S: Send + 'static> Worker<S> {
    pub fn new(mut state: S) -> Worker<S> {
        let (sender, jobs) = mpsc::sync_channel::<Job<S>>(BACKLOG);
        Worker(Some((sender, thread::spawn(move || jobs.into_iter().for_each(|job| job(&mut state))))))
    }

    pub fn send(&self, job: impl FnOnce(&mut S) + Send + 'static) {
        // It fails only after a job has panicked, which whoever asks learns from the lack of an answer.
        self.0.iter().next().map(|(sender, _)| sender.send(Box::new(job)));
    }

    /// Later jobs wait until the result is dropped.
    pub fn hold_back(&self) -> impl Sized + use<S> {
        let (guard, dropped) = mpsc::channel::<()>();
        self.send(move |_| _ = dropped.recv_timeout(MAX_HOLD));
        guard
    }

    /// Returns at once, with a function that waits for the answer.
    pub fn ask<T: Send + 'static, F: FnOnce(&mut S) -> T + Send + 'static>(
        &self,
        job: F,
    ) -> impl FnOnce() -> Option<T> + Send + use<S, T, F> {
        let (reply, answer) = mpsc::channel();
        self.send(move |state| drop(reply.send(job(state))));
        move || answer.recv().ok()
    }
}

impl<S> Drop for Worker<S> {
    /// Under Wine, a process that exits while a thread ends may give 0.
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            drop(thread.join());
        }
    }
}
