//! Rust's conventions for the results and strings of system calls, and the calls that `windows-sys` leaves out.

use std::ffi::{OsStr, c_void};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use tapline_core::Address;
use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE, INVALID_HANDLE_VALUE, NTSTATUS, RtlNtStatusToDosError,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};
use windows_sys::core::BOOL;

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    pub fn NtWriteVirtualMemory(
        process: HANDLE,
        to: *mut c_void,
        from: *const u8,
        length: usize,
        written: *mut usize,
    ) -> NTSTATUS;
    pub fn NtSetInformationProcess(process: HANDLE, class: i32, value: *const u32, length: u32) -> NTSTATUS;
    pub fn NtGetNextThread(
        process: HANDLE,
        previous: HANDLE,
        access: u32,
        attributes: u32,
        flags: u32,
        next: *mut HANDLE,
    ) -> NTSTATUS;
    pub fn NtCreateThreadEx(
        thread: *mut HANDLE,
        access: u32,
        attributes: *const c_void,
        process: HANDLE,
        start: u64,
        argument: u64,
        flags: u32,
        zero_bits: usize,
        stack_size: usize,
        stack_reserve: usize,
        attribute_list: *const c_void,
    ) -> NTSTATUS;
    pub fn NtQueueApcThread(thread: HANDLE, function: u64, first: u64, second: u64, third: u64) -> NTSTATUS;
}

pub fn check(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn check_status(status: NTSTATUS) -> io::Result<()> {
    // SAFETY: it maps one number to another.
    if status < 0 { Err(io::Error::from_raw_os_error(unsafe { RtlNtStatusToDosError(status) } as i32)) } else { Ok(()) }
}

pub fn has_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

/// # Safety
/// `handle` is what a call has just returned: a failure, or a handle that nothing else will close.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Copies a handle of tapline's own, or one that is valid in the process `holder`.
pub fn duplicate(holder: Option<HANDLE>, handle: HANDLE) -> io::Result<OwnedHandle> {
    duplicate_for(None, holder, handle)
}

/// As [`duplicate`], with other rights than the handle has, if `access` gives any.
pub fn duplicate_for(access: Option<u32>, holder: Option<HANDLE>, handle: HANDLE) -> io::Result<OwnedHandle> {
    let (mut copy, options) = (std::ptr::null_mut(), access.map_or(DUPLICATE_SAME_ACCESS, |_| 0));
    // SAFETY: the system checks both handles, and the copy is ours alone.
    unsafe {
        let me = GetCurrentProcess();
        check(DuplicateHandle(holder.unwrap_or(me), handle, me, &mut copy, access.unwrap_or(0), 0, options))?;
        own(copy)
    }
}

/// A target's address as the system wants it. It is never dereferenced.
pub fn pointer(address: Address) -> *mut c_void {
    std::ptr::without_provenance_mut(address.0 as usize)
}

pub fn address(pointer: *const c_void) -> Address {
    Address(pointer.addr() as u64)
}

pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// # Safety
/// `text` ends in a zero, and outlives the slice.
pub unsafe fn until_zero<'a>(text: *const u16) -> &'a [u16] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(text, (0..).take_while(|&index| *text.add(index) != 0).count()) }
}

/// What says who tapline's user is and what it may do.
pub fn own_token(access: u32) -> io::Result<OwnedHandle> {
    let mut token = std::ptr::null_mut();
    // SAFETY: the new handle is ours alone.
    unsafe { check(OpenProcessToken(GetCurrentProcess(), access, &mut token)).and_then(|()| own(token)) }
}
