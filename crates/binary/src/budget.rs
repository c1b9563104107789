//! Bounds what a file can cost in all. A limit on each item is not enough where any number of items can name the same
//! bytes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Shared between threads.
pub struct Budget(AtomicU64);

impl Budget {
    pub fn new(amount: u64) -> Budget {
        Budget(amount.into())
    }

    /// Takes nothing unless there is enough.
    pub fn take(&self, amount: u64) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
    }
}
