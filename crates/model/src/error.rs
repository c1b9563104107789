//! What can go wrong with reading or writing a file. Each message names the file, the cause and the remedy.

use std::io;
use std::path::{Path, PathBuf};

use crate::store::FORMAT;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}; name a result.json or snapshot-N.json that tapline wrote", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}; {}", path.display(), write_remedy(cause))]
    Write { path: PathBuf, cause: io::Error },
    #[error("another tapline is using {}; wait for it, or choose another folder with --output, in which %p gives each run its own", path.display())]
    InUse { path: PathBuf },
    #[error("cannot move {} aside: {cause}; move it yourself, or choose another folder with --output", path.display())]
    Move { path: PathBuf, cause: io::Error },
    #[error("{} is not a file that tapline wrote, so it will not be replaced; move it, or choose another folder with --output", path.display())]
    NotOurs { path: PathBuf },
    #[error("{} is not a tapline result, a .cov file or a LeakDiag log; name one of those, such as result.json", path.display())]
    Foreign { path: PathBuf },
    #[error("{} is cut short; copy it again, or repeat the run", path.display())]
    Truncated { path: PathBuf },
    #[error("{} is damaged: {problem}; copy it again, or repeat the run", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error("{} has format {format}, and this tapline reads up to format {FORMAT}; use a newer tapline", path.display())]
    Newer { path: PathBuf, format: u64 },
    #[error("{} is beyond tapline's limit of {limit}; repeat the run with narrower filters or a lower stack depth", path.display())]
    TooLarge { path: PathBuf, limit: String },
}

impl Error {
    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Error {
        |cause| Error::Write { path: path.to_owned(), cause }
    }
}

fn write_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "make room on that disk, or write to another"
        }
        _ => "choose a place that you can write to",
    }
}
