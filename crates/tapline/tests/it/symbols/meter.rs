//! Measures the memory that one test takes, while others run beside it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// A runaway is stopped here, for the machine's sake. That aborts all tests.
const REFUSED_FROM: isize = 1 << 30;

#[derive(Default)]
struct Usage {
    now: AtomicIsize,
    peak: AtomicIsize,
}

thread_local! {
    static USAGE: Cell<Option<&'static Usage>> = const { Cell::new(None) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Whether the thread may have `bytes` more.
fn count(bytes: isize) -> bool {
    USAGE.get().is_none_or(|usage| {
        let now = usage.now.fetch_add(bytes, Relaxed).saturating_add(bytes);
        usage.peak.fetch_max(now, Relaxed);
        now < REFUSED_FROM
    })
}

// SAFETY: the system's allocator does all the work, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        if count(layout.size().cast_signed()) { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Threads whose allocations are counted together.
pub struct Meter {
    pool: ThreadPool,
    usage: &'static Usage,
}

impl Meter {
    pub fn new() -> Meter {
        let usage: &Usage = Box::leak(Box::default());
        let pool = ThreadPoolBuilder::new().num_threads(2).start_handler(move |_| USAGE.set(Some(usage)));
        Meter { pool: pool.build().unwrap(), usage }
    }

    /// What `work` returns, and the most bytes that it held at once.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> (T, usize) {
        self.usage.now.store(0, Relaxed);
        self.usage.peak.store(0, Relaxed);
        (self.pool.install(work), self.usage.peak.load(Relaxed).cast_unsigned())
    }
}

#[test]
fn memory_counts_though_it_is_freed_again() {
    let (length, peak) = Meter::new().run(|| std::hint::black_box(vec![1_u8; 3 << 20]).len());
    // The pool's threads may free a little that others took.
    assert!(peak.abs_diff(length) < length / 10, "{peak}");
}
