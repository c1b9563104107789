//! The threads of analyses.
//!
//! Each analysis has a pool to itself, so that it never queues behind another, or behind the tracer's work in the global
//! pool. Pools are kept for the next.

use std::sync::{Mutex, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

pub struct Pools {
    /// 0 for one on each core.
    threads: usize,
    idle: Mutex<Vec<ThreadPool>>,
}

pub static ON_EVERY_CORE: Pools = Pools { threads: 0, idle: Mutex::new(Vec::new()) };
pub static ON_ONE_CORE: Pools = Pools { threads: 1, idle: Mutex::new(Vec::new()) };

impl Pools {
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = idle().pop();
        let Some(pool) = kept.or_else(|| ThreadPoolBuilder::new().num_threads(self.threads).build().ok()) else {
            return work();
        };
        let outcome = pool.install(work);
        idle().push(pool);
        outcome
    }
}
