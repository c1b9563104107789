//! Forgets a vector and keeps a string. With `--cfg jemalloc`, jemalloc is the global allocator.

use std::hint::black_box;
use std::sync::OnceLock;

#[cfg(jemalloc)]
mod jemalloc {
    use std::alloc::{GlobalAlloc, Layout};

    unsafe extern "C" {
        fn _rjem_mallocx(size: usize, flags: i32) -> *mut u8;
        fn _rjem_sdallocx(block: *mut u8, size: usize, flags: i32);
    }

    struct Jemalloc;

    unsafe impl GlobalAlloc for Jemalloc {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            unsafe { _rjem_mallocx(layout.size(), layout.align().ilog2() as i32) }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            unsafe { _rjem_sdallocx(block, layout.size(), layout.align().ilog2() as i32) }
        }
    }

    #[global_allocator]
    static ALLOCATOR: Jemalloc = Jemalloc;
}

static KEPT: OnceLock<String> = OnceLock::new();

#[inline(never)]
fn forget_numbers() {
    std::mem::forget(black_box(Vec::<u32>::with_capacity(250))); // @lost 1000
}

fn main() {
    forget_numbers();
    KEPT.get_or_init(|| "x".repeat(black_box(55))); // @reachable 55
    let worker = std::thread::spawn(|| (0..1000).map(|number| format!("{number}").len()).sum::<usize>());
    println!("{}", worker.join().unwrap());
}
