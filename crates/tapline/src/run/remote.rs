//! Orders from other threads to the one that runs the targets.

use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Result, anyhow};
use tapline_model::Report;
use tapline_process::Waker;

use super::engines::{Conclusion, PendingResult};

pub enum Order {
    /// Scan every process and send what has been found.
    Snapshot(Sender<PendingResult>),
    /// Only count the blocks of the processes that still run, without pausing them.
    Sample(Sender<PendingResult>),
    Detach,
}

/// The run only answers: whoever asks does the slow work of tallying, writing or drawing, while the targets run on.
#[derive(Clone)]
pub struct Remote {
    orders: Sender<Order>,
    waker: Waker,
}

impl Remote {
    pub(super) fn new(waker: Waker) -> (Remote, Receiver<Order>) {
        let (orders, received) = mpsc::channel();
        (Remote { orders, waker }, received)
    }

    /// `None` once the run is over.
    pub fn snapshot(&self) -> Option<Result<Report>> {
        let Conclusion { report, spoiled_by, .. } = self.ask(Order::Snapshot)?;
        Some(spoiled_by.map_or(Ok(report), |gap| Err(anyhow!("{gap}"))))
    }

    /// `None` once the run is over.
    pub fn sample(&self) -> Option<Report> {
        Some(self.ask(Order::Sample)?.report)
    }

    pub fn detach(&self) {
        self.send(Order::Detach);
    }

    fn ask(&self, order: fn(Sender<PendingResult>) -> Order) -> Option<Conclusion> {
        let (reply, answer) = mpsc::channel();
        self.send(order(reply));
        answer.recv().ok().map(|finish| finish())
    }

    fn send(&self, order: Order) {
        if self.orders.send(order).is_ok() {
            (self.waker)();
        }
    }
}
