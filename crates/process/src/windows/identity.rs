//! Who tapline's user is, and who owns an object. Both are security identifiers, as text.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{ConvertSidToStringSidW, GetSecurityInfo, SE_KERNEL_OBJECT};
use windows_sys::Win32::Security::{
    CheckTokenMembership, CreateWellKnownSid, GetTokenInformation, OWNER_SECURITY_INFORMATION, PSID, TOKEN_QUERY,
    TOKEN_USER, TokenUser, WinBuiltinAdministratorsSid,
};

use super::sys;

/// Aligned for a `TOKEN_USER`, and large enough for one with any identifier.
type Buffer = [u64; 16];
const BUFFER_SIZE: u32 = size_of::<Buffer>() as u32;

pub fn own_user() -> io::Result<String> {
    let (token, mut user) = (sys::own_token(TOKEN_QUERY)?, Buffer::default());
    // SAFETY: the size is the buffer's, which then holds the structure and its identifier.
    unsafe {
        sys::check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            user.as_mut_ptr().cast(),
            BUFFER_SIZE,
            &mut 0,
        ))?;
        text((*user.as_ptr().cast::<TOKEN_USER>()).User.Sid)
    }
}

pub fn is_administrator() -> bool {
    let (mut buffer, mut size, mut is_member) = (Buffer::default(), BUFFER_SIZE, 0);
    let group = buffer.as_mut_ptr().cast();
    // SAFETY: the size is the buffer's, and the second call reads what the first has put there.
    unsafe {
        CreateWellKnownSid(WinBuiltinAdministratorsSid, null_mut(), group, &mut size) != 0
            && CheckTokenMembership(null_mut(), group, &mut is_member) != 0
            && is_member != 0
    }
}

pub fn owner(object: &impl AsRawHandle) -> io::Result<String> {
    let (handle, mut owner, mut descriptor) = (object.as_raw_handle(), null_mut(), null_mut());
    // SAFETY: the owner is null or points into the descriptor, which is freed after its one use.
    unsafe {
        let wanted = OWNER_SECURITY_INFORMATION;
        match GetSecurityInfo(
            handle,
            SE_KERNEL_OBJECT,
            wanted,
            &mut owner,
            null_mut(),
            null_mut(),
            null_mut(),
            &mut descriptor,
        ) {
            0 => {}
            code => return Err(io::Error::from_raw_os_error(code.cast_signed())),
        }
        let owner = if owner.is_null() { Err(io::Error::other("it has no owner")) } else { text(owner) };
        LocalFree(descriptor);
        owner
    }
}

/// # Safety
/// `identifier` points to one.
unsafe fn text(identifier: PSID) -> io::Result<String> {
    let mut wide = null_mut();
    // SAFETY: the caller's promise. The string ends in a zero, and is freed after its one use.
    unsafe {
        sys::check(ConvertSidToStringSidW(identifier, &mut wide))?;
        let text = String::from_utf16_lossy(sys::until_zero(wide));
        LocalFree(wide.cast());
        Ok(text)
    }
}
