//! A named pipe on which the tapline that watches a process takes requests. Each side sends one text, after its length.

use std::ffi::c_void;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use tapline_core::Pid;
use windows_sys::Win32::Foundation::{ERROR_NO_DATA, ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX, SECURITY_IDENTIFICATION,
};
use windows_sys::Win32::System::IO::CancelIoEx;
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, DisconnectNamedPipe, PIPE_REJECT_REMOTE_CLIENTS, WaitNamedPipeW,
};

use super::{identity, sys};
use crate::error::os_error;
use crate::requests::{CLIENT_TIMEOUT, MAX_MESSAGE, RETRY_DELAY};
use crate::{Error, Result};

/// Dropping it ends the listening.
pub struct Listener {
    pid: Pid,
    is_closed: Arc<AtomicBool>,
}

/// Answers requests about `pid` from the same user or an administrator, one at a time, on a thread of its own.
pub fn listen(pid: Pid, handler: impl Fn(&str) -> String + Send + 'static) -> Result<Listener> {
    let pipe = create(pid).map_err(os_error(format!("listen on {}", name(pid))))?;
    let listener = Listener { pid, is_closed: Arc::default() };
    let is_closed = listener.is_closed.clone();
    thread::spawn(move || {
        while !is_closed.load(Ordering::Acquire) {
            match accept(&pipe) {
                // A client that breaks off loses only its own answer.
                Ok(()) => drop(answer(&pipe, &handler)),
                Err(_) => thread::sleep(RETRY_DELAY),
            }
            // SAFETY: it takes only a handle.
            unsafe { DisconnectNamedPipe(pipe.as_raw_handle()) };
        }
    });
    Ok(listener)
}

fn answer(pipe: &File, handler: &impl Fn(&str) -> String) -> io::Result<()> {
    let answer = handler(&in_time(pipe, || receive(pipe))?);
    // Disconnecting discards what the client has yet to read, so it gets to close its end first.
    in_time(pipe, || send(pipe, &answer).and_then(|()| (&*pipe).read_exact(&mut [0])))
}

/// A pipe has no timeouts of its own, so a second thread cancels what takes too long.
fn in_time<T>(pipe: &File, exchange: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    thread::scope(|scope| {
        let (_until_return, returned) = mpsc::channel::<()>();
        thread::Builder::new().spawn_scoped(scope, move || {
            let mut patience = CLIENT_TIMEOUT;
            while returned.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: it takes only a handle.
                unsafe { CancelIoEx(pipe.as_raw_handle(), null()) };
                // Between two calls there is nothing to cancel.
                patience = RETRY_DELAY;
            }
        })?;
        exchange()
    })
}

/// Asks the tapline that watches `pid`, and waits for its answer.
pub fn request(pid: Pid, text: &str) -> Result<String> {
    let exchange = || loop {
        match connect(pid) {
            Ok(pipe) => return check_owner(&pipe).and_then(|()| send(&pipe, text)).and_then(|()| receive(&pipe)),
            // SAFETY: the name ends in a zero.
            Err(error) if sys::has_code(&error, ERROR_PIPE_BUSY) => unsafe {
                WaitNamedPipeW(sys::wide(name(pid)).as_ptr(), 1000);
            },
            Err(error) => return Err(error),
        }
    };
    exchange().map_err(|source| match source.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => Error::NotWatched(pid),
        _ => os_error(format!("ask the tapline that watches process {pid}"))(source),
    })
}

/// Anyone can take a pipe's name, but not make another user its owner.
fn check_owner(pipe: &File) -> io::Result<()> {
    let owner = identity::owner(pipe)?;
    if owner == identity::own_user()? || identity::is_administrator() {
        return Ok(());
    }
    let reason = format!("it belongs to user {owner}; ask as that user or as an administrator");
    Err(io::Error::new(io::ErrorKind::PermissionDenied, reason))
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Release);
        // This wakes the thread, if it is waiting for a client.
        drop(connect(self.pid));
    }
}

fn name(pid: Pid) -> String {
    format!(r"\\.\pipe\tapline-{pid}")
}

/// Whoever holds the name learns who the client is, but cannot act as it.
fn connect(pid: Pid) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).security_qos_flags(SECURITY_IDENTIFICATION).open(name(pid))
}

fn create(pid: Pid) -> io::Result<File> {
    let rules = sys::wide(format!("O:{0}D:P(A;;GA;;;{0})(A;;GA;;;BA)", identity::own_user()?));
    let mut descriptor: *mut c_void = null_mut();
    // SAFETY: the strings end in zeros, the descriptor is freed after its one use, and the new handle is ours alone.
    unsafe {
        sys::check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rules.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        ))?;
        let security = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor,
            bInheritHandle: 0,
        };
        let (name, mode) = (sys::wide(name(pid)), PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE);
        let pipe =
            sys::own(CreateNamedPipeW(name.as_ptr(), mode, PIPE_REJECT_REMOTE_CLIENTS, 1, 4096, 4096, 0, &security));
        LocalFree(descriptor);
        pipe.map(File::from)
    }
}

fn accept(pipe: &File) -> io::Result<()> {
    // SAFETY: it takes only a handle.
    match sys::check(unsafe { ConnectNamedPipe(pipe.as_raw_handle(), null_mut()) }) {
        // The client came first, and may have left again.
        Err(error) if sys::has_code(&error, ERROR_PIPE_CONNECTED) || sys::has_code(&error, ERROR_NO_DATA) => Ok(()),
        result => result,
    }
}

fn send(mut pipe: &File, text: &str) -> io::Result<()> {
    pipe.write_all(&[&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat())
}

fn receive(mut pipe: &File) -> io::Result<String> {
    let mut length = [0; 4];
    pipe.read_exact(&mut length)?;
    io::read_to_string(pipe.take(MAX_MESSAGE.min(u32::from_le_bytes(length).into())))
}
