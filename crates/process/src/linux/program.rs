//! Finding a program as a shell would, and saying why it cannot be run.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tapline_core::text::printable;

use crate::{Error, Result};

/// A name with a slash is a path. Any other is looked up on `PATH`.
pub fn find_program(name: &OsStr) -> Result<PathBuf> {
    let not_found = || Error::NotFound(name.into());
    if name.as_bytes().contains(&b'/') {
        // If we may not look, executing it tells so.
        let is_missing =
            |error: io::Error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
        return if std::fs::metadata(name).is_err_and(is_missing) { Err(not_found()) } else { Ok(name.into()) };
    }
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let files: Vec<PathBuf> =
        std::env::split_paths(&folders).map(|folder| folder.join(name)).filter(|path| path.is_file()).collect();
    files.iter().find(|path| is_executable(path)).or(files.first()).cloned().ok_or_else(not_found)
}

fn is_executable(path: &Path) -> bool {
    // SAFETY: the string outlives the call.
    CString::new(path.as_os_str().as_bytes()).is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0)
}

pub fn explain_failure(path: &Path, error: &io::Error) -> Error {
    let mut head = Vec::new();
    if path.is_file() {
        _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut head));
    }
    let interpreter = head.strip_prefix(b"#!").and_then(|line| {
        line.split(|byte| b" \t\n".contains(byte)).find(|word| !word.is_empty()).map(String::from_utf8_lossy)
    });
    let why = match (error.raw_os_error().unwrap_or(0), interpreter) {
        _ if path.is_dir() => "it is a directory; name the program in it".into(),
        (libc::ENOENT, Some(name)) if name.ends_with('\r') => {
            "its #! line ends in a carriage return; save the script with Unix line ends".into()
        }
        (libc::ENOENT, Some(name)) => {
            format!("its interpreter {} is missing; install that, or correct the #! line", printable(&name))
        }
        (libc::ENOENT, None) => "its dynamic loader is missing; install the C library that it was built for".into(),
        (libc::EACCES, _) => {
            "it may not be executed; use `chmod +x`, and check that its file system is not noexec".into()
        }
        (libc::ENOEXEC, _) if head.starts_with(b"\x7fELF") => {
            "it is damaged, not linked, or built for another processor; build it for x86-64".into()
        }
        (libc::ENOEXEC, _) if head.starts_with(b"MZ") => "it is a Windows program; run it with tapline.exe".into(),
        (libc::ENOEXEC, _) => "it is not an executable; if it is a script, start it with a #! line".into(),
        _ => error.to_string(),
    };
    Error::NotExecutable { path: path.to_owned(), why }
}
