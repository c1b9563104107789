//! What writing files safely takes on each system.

use std::fs::OpenOptions;
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    /// Whoever may read the user's other new files.
    Usual,
    Owner,
}

pub use system::{creating, descriptor, not_following};

#[cfg(unix)]
mod system {
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;

    pub fn creating(readers: Readers) -> OpenOptions {
        let mode = if readers == Readers::Owner { 0o600 } else { 0o666 };
        OpenOptions::new().write(true).create_new(true).mode(mode).clone()
    }

    /// Neither follows a link nor waits for a pipe's other end.
    pub fn not_following() -> OpenOptions {
        OpenOptions::new().custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).clone()
    }

    /// Which of tapline's own open files this is the link for, as `/dev/fd/1` is for 1.
    pub fn descriptor(link: &Path) -> Option<u32> {
        let folder = link.parent()?.canonicalize().ok()?;
        link.file_name()?
            .to_str()?
            .parse()
            .ok()
            .filter(|_| Path::new("/proc/self/fd").canonicalize().ok() == Some(folder))
    }
}

#[cfg(windows)]
mod system {
    use std::os::windows::fs::OpenOptionsExt;

    use super::*;

    /// A new file takes its folder's access list.
    pub fn creating(_: Readers) -> OpenOptions {
        OpenOptions::new().write(true).create_new(true).clone()
    }

    pub fn not_following() -> OpenOptions {
        const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x20_0000;
        OpenOptions::new().custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).clone()
    }

    pub fn descriptor(_: &Path) -> Option<u32> {
        None
    }
}
