//! Having a running process call a function, on a thread that is made for it.

use std::io;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use tapline_core::{Address, ThreadId};
use windows_sys::Win32::System::Threading::{GetThreadId, THREAD_ALL_ACCESS};

use super::remote::Remote;
use super::sys;
use super::thread::{Suspended, Thread};

const SKIP_THREAD_ATTACH: u32 = 2;
/// The call may need a lock that a waiting thread holds, so the others wait no longer than this.
const HEAD_START: Duration = Duration::from_millis(100);

/// A call that should be over before the program goes on. Dropping it ends the program's wait.
pub struct Errand {
    pub thread: ThreadId,
    others: Option<(Suspended, Instant)>,
}

impl Errand {
    /// The thread calls `function`, and then `exit`. No DLL is told of it.
    pub fn new(remote: &Remote, function: Address, arguments: [u64; 3], exit: Address) -> io::Result<Errand> {
        let (process, mut thread, [first, second, third]) = (remote.raw(), null_mut(), arguments);
        let (access, flags) = (THREAD_ALL_ACCESS, SKIP_THREAD_ATTACH);
        // SAFETY: the addresses are the other process's, and the new handle is ours alone.
        unsafe {
            let made = sys::NtCreateThreadEx(&mut thread, access, null(), process, exit.0, 0, flags, 0, 0, 0, null());
            let _closed_on_return = sys::check_status(made).and_then(|()| sys::own(thread))?;
            // The thread waits at its debug event, and then runs queued calls before anything else.
            sys::check_status(sys::NtQueueApcThread(thread, function.0, first, second, third))?;
            Ok(Errand { thread: ThreadId(GetThreadId(thread)), others: None })
        }
    }

    /// Holds the other threads back, from the first call on. Returns whether they should still wait.
    pub fn keep_ahead(&mut self, remote: &Remote) -> bool {
        let (_, deadline) = self.others.get_or_insert_with(|| {
            let others = Thread::all(remote).into_iter().filter(|thread| thread.id != self.thread);
            (Suspended::new(others), Instant::now() + HEAD_START)
        });
        Instant::now() < *deadline
    }
}
