//! A named pipe on which the tapline that watches a process takes requests. Each side sends one text, after its length.

use std::ffi::c_void;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tapline_core::Pid;
use windows_sys::Win32::Foundation::{ERROR_NO_DATA, ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{GetTokenInformation, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX, SECURITY_IDENTIFICATION,
};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, DisconnectNamedPipe, PIPE_REJECT_REMOTE_CLIENTS, WaitNamedPipeW,
};

use super::sys;
use crate::{Error, Result};

const TEXT_LIMIT: u32 = 1 << 16;

/// Dropping it ends the listening.
pub struct Listener {
    pid: Pid,
    is_closed: Arc<AtomicBool>,
}

/// Answers requests about `pid` from the same user or an administrator, one at a time, on a thread of its own.
pub fn listen(pid: Pid, handler: impl Fn(&str) -> String + Send + 'static) -> Result<Listener> {
    let mut pipe = create(pid).map_err(|source| Error::Os { action: format!("listen on {}", name(pid)), source })?;
    let listener = Listener { pid, is_closed: Arc::default() };
    let is_closed = listener.is_closed.clone();
    std::thread::spawn(move || {
        while !is_closed.load(Ordering::Acquire) && accept(&pipe).is_ok() {
            // A client that breaks off loses only its own answer. Disconnecting discards what it has yet to read.
            drop(
                receive(&mut pipe)
                    .and_then(|request| send(&mut pipe, &handler(&request)))
                    .and_then(|()| pipe.sync_all()),
            );
            // SAFETY: it takes only a handle.
            unsafe { DisconnectNamedPipe(pipe.as_raw_handle()) };
        }
    });
    Ok(listener)
}

/// Asks the tapline that watches `pid`, and waits for its answer.
pub fn request(pid: Pid, text: &str) -> Result<String> {
    let exchange = || loop {
        match connect(pid) {
            Ok(mut pipe) => return send(&mut pipe, text).and_then(|()| receive(&mut pipe)),
            // SAFETY: the name ends in a zero.
            Err(error) if sys::has_code(&error, ERROR_PIPE_BUSY) => unsafe {
                WaitNamedPipeW(sys::wide(name(pid)).as_ptr(), 1000);
            },
            Err(error) => return Err(error),
        }
    };
    exchange().map_err(|source| match source.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => Error::NotWatched(pid),
        _ => Error::Os { action: format!("reach the tapline that watches process {pid}"), source },
    })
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
    let rules = sys::wide(format!("D:P(A;;GA;;;{})(A;;GA;;;BA)", current_user()?));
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

/// As a security identifier.
fn current_user() -> io::Result<String> {
    let token = sys::own_token(TOKEN_QUERY)?;
    let (mut user, mut text) = ([0u64; 16], null_mut());
    // SAFETY: the buffer is aligned for a `TOKEN_USER` and holds any identifier. The text is freed after its one use.
    unsafe {
        sys::check(GetTokenInformation(token.as_raw_handle(), TokenUser, user.as_mut_ptr().cast(), 128, &mut 0))?;
        sys::check(ConvertSidToStringSidW((*user.as_ptr().cast::<TOKEN_USER>()).User.Sid, &mut text))?;
        let identifier = String::from_utf16_lossy(sys::until_zero(text));
        LocalFree(text.cast());
        Ok(identifier)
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

fn send(pipe: &mut File, text: &str) -> io::Result<()> {
    pipe.write_all(&[&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat())
}

fn receive(pipe: &mut File) -> io::Result<String> {
    let mut length = [0; 4];
    pipe.read_exact(&mut length)?;
    io::read_to_string(pipe.take(u32::from_le_bytes(length).min(TEXT_LIMIT).into()))
}
