//! Ctrl-C and its kin. The console tells every process on it, so a launched program needs no forwarding.

use std::sync::atomic::{AtomicBool, Ordering};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// While it lives, an interrupt is noted rather than fatal.
pub struct Interrupts(());

impl Interrupts {
    pub fn catch() -> Interrupts {
        // SAFETY: the handler is a plain function that may run on any thread.
        unsafe { SetConsoleCtrlHandler(Some(note), 1) };
        Interrupts(())
    }

    pub fn take(&self) -> bool {
        INTERRUPTED.swap(false, Ordering::Relaxed)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        // SAFETY: it removes what `catch` added.
        unsafe { SetConsoleCtrlHandler(Some(note), 0) };
    }
}

extern "system" fn note(kind: u32) -> BOOL {
    INTERRUPTED.store(true, Ordering::Relaxed);
    if matches!(kind, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
        return 1;
    }
    // The console is closing, and ends tapline as soon as this returns. Not returning gains a few seconds.
    loop {
        std::thread::park();
    }
}
