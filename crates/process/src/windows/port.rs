//! The stream of debug events, which belongs to the thread that launched or attached.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::windows::io::OwnedHandle;
use std::time::{Duration, Instant};

use tapline_core::{Address, Pid, ThreadId};
use windows_sys::Win32::Foundation::{DBG_CONTINUE, DBG_EXCEPTION_NOT_HANDLED, ERROR_SEM_TIMEOUT, HANDLE};
use windows_sys::Win32::System::Diagnostics::Debug::*;

use super::sys;
use crate::{Error, Result};

pub struct Message {
    pub pid: Pid,
    pub thread: ThreadId,
    pub news: News,
}

pub enum News {
    Process {
        process: OwnedHandle,
        thread: OwnedHandle,
        base: Address,
        file: Option<File>,
    },
    Thread {
        thread: OwnedHandle,
        start: Address,
    },
    Load {
        base: Address,
        file: Option<File>,
    },
    Unload {
        base: Address,
    },
    Exception(Exception),
    ThreadExit,
    ProcessExit {
        code: i32,
    },
    /// `OutputDebugString`, which goes on to the system's listeners if it is passed.
    Text,
}

#[derive(Clone)]
pub struct Exception {
    pub code: i32,
    pub flags: u32,
    pub address: Address,
    pub parameters: Vec<u64>,
    /// Whether the program's handlers have yet to see it.
    pub is_first_chance: bool,
}

/// The answer to a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The thread goes on from its registers.
    Continue,
    /// The program gets the exception.
    Pass,
}

#[derive(Default)]
pub struct Port {
    /// Messages that came while another process was awaited. Their senders are stopped.
    set_aside: RefCell<VecDeque<Message>>,
}

impl Port {
    pub fn receive(&self, timeout: Duration) -> Result<Option<Message>> {
        self.set_aside.borrow_mut().pop_front().map_or_else(|| next(timeout), |message| Ok(Some(message)))
    }

    pub fn receive_from(&self, pid: Pid, timeout: Duration) -> Result<Option<Message>> {
        let mut set_aside = self.set_aside.borrow_mut();
        if let Some(index) = set_aside.iter().position(|message| message.pid == pid) {
            return Ok(set_aside.remove(index));
        }
        let deadline = Instant::now() + timeout;
        loop {
            match next(deadline.saturating_duration_since(Instant::now()))? {
                Some(message) if message.pid != pid => set_aside.push_back(message),
                message => return Ok(message),
            }
        }
    }

    /// This fails only if the thread has been killed meanwhile, which a later message says.
    pub fn answer(&self, pid: Pid, thread: ThreadId, verdict: Verdict) {
        let status = if verdict == Verdict::Continue { DBG_CONTINUE } else { DBG_EXCEPTION_NOT_HANDLED };
        // SAFETY: it takes only numbers.
        unsafe { ContinueDebugEvent(pid.0, thread.0, status) };
    }

    pub fn detach(&self, pid: Pid) -> io::Result<()> {
        // SAFETY: it takes only a number.
        sys::check(unsafe { DebugActiveProcessStop(pid.0) })
    }
}

fn next(timeout: Duration) -> Result<Option<Message>> {
    let mut event = DEBUG_EVENT::default();
    // SAFETY: the event is ours to fill.
    let waited = sys::check(unsafe { WaitForDebugEvent(&mut event, timeout.as_micros().div_ceil(1000) as u32) });
    // SAFETY: the system has just filled the event.
    match waited.and_then(|()| unsafe { decode(&event) }) {
        Ok(news) => Ok(Some(Message { pid: Pid(event.dwProcessId), thread: ThreadId(event.dwThreadId), news })),
        Err(error) if sys::has_code(&error, ERROR_SEM_TIMEOUT) => Ok(None),
        Err(source) => Err(Error::Os { action: "wait for a debug event".into(), source }),
    }
}

/// # Safety
/// The event is fresh from the system, and is decoded once.
unsafe fn decode(event: &DEBUG_EVENT) -> io::Result<News> {
    // SAFETY: the code says which member of the union is set. File handles are the debugger's to close; process and
    // thread handles stay the system's, so they are copied.
    unsafe {
        let file = |handle: HANDLE| sys::own(handle).ok().map(File::from);
        Ok(match event.dwDebugEventCode {
            CREATE_PROCESS_DEBUG_EVENT => {
                let info = event.u.CreateProcessInfo;
                News::Process {
                    process: sys::duplicate(None, info.hProcess)?,
                    thread: sys::duplicate(None, info.hThread)?,
                    base: sys::address(info.lpBaseOfImage),
                    file: file(info.hFile),
                }
            }
            CREATE_THREAD_DEBUG_EVENT => {
                let info = event.u.CreateThread;
                let start = Address(info.lpStartAddress.map_or(0, |start| start as usize as u64));
                News::Thread { thread: sys::duplicate(None, info.hThread)?, start }
            }
            LOAD_DLL_DEBUG_EVENT => {
                News::Load { base: sys::address(event.u.LoadDll.lpBaseOfDll), file: file(event.u.LoadDll.hFile) }
            }
            UNLOAD_DLL_DEBUG_EVENT => News::Unload { base: sys::address(event.u.UnloadDll.lpBaseOfDll) },
            EXCEPTION_DEBUG_EVENT => {
                let record = event.u.Exception.ExceptionRecord;
                let parameters = record.ExceptionInformation.iter().take(record.NumberParameters as usize);
                News::Exception(Exception {
                    code: record.ExceptionCode,
                    flags: record.ExceptionFlags,
                    address: sys::address(record.ExceptionAddress),
                    parameters: parameters.map(|&word| word as u64).collect(),
                    is_first_chance: event.u.Exception.dwFirstChance != 0,
                })
            }
            EXIT_THREAD_DEBUG_EVENT => News::ThreadExit,
            EXIT_PROCESS_DEBUG_EVENT => News::ProcessExit { code: event.u.ExitProcess.dwExitCode as i32 },
            _ => News::Text,
        })
    }
}
