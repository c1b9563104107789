//! Writing to a path that the user named, which may lead to a link, a pipe, a device or a stream that is already open.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::atomic;
use super::platform::{self, Readers};
use crate::{Error, Result};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

enum Place {
    /// With links followed, so that they stay links. It need not exist yet.
    File(PathBuf),
    Stdout,
    Stderr,
    /// A pipe, a device or another open file, which must be written to and not replaced.
    Stream,
}

pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, bytes, Readers::Usual)
}

pub fn write(path: &Path, bytes: &[u8], readers: Readers) -> Result<()> {
    let attempt = || match Place::of(path)? {
        Place::File(file) => atomic::replace(&file, bytes, readers),
        Place::Stdout => write_stream(io::stdout(), bytes),
        Place::Stderr => write_stream(io::stderr(), bytes),
        Place::Stream => write_stream(File::options().append(true).open(path)?, bytes),
    };
    attempt().map_err(Error::writing(path))
}

pub fn write_stdout(bytes: &[u8]) -> Result<()> {
    write_stream(io::stdout(), bytes).map_err(Error::writing(Path::new("to standard output")))
}

/// Fails now if [`write_file`] would fail later.
pub fn rehearse(path: &Path) -> Result<()> {
    let attempt = || match Place::of(path)? {
        Place::File(file) => atomic::rehearse(&file),
        Place::Stdout | Place::Stderr | Place::Stream => Ok(()),
    };
    attempt().map_err(Error::writing(path))
}

/// A reader that has seen enough is no error.
fn write_stream(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

impl Place {
    fn of(path: &Path) -> io::Result<Place> {
        let is_special = match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(metadata) => !metadata.is_file(),
            // The system refuses a circle of links, and another user's link in a folder like `/tmp`.
            Err(cause) if cause.kind() != ErrorKind::NotFound && path.is_symlink() => return Err(cause),
            Err(_) => false,
        };
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let Ok(target) = fs::read_link(&path) else { break };
            match platform::descriptor(&path) {
                Some(1) => return Ok(Place::Stdout),
                Some(2) => return Ok(Place::Stderr),
                Some(_) => return Ok(Place::Stream),
                None => path = path.parent().unwrap_or(&path).join(target),
            }
        }
        Ok(if is_special { Place::Stream } else { Place::File(path) })
    }
}
