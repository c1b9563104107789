//! Taking an output folder for a run, in a way that can be undone if the run does not start.

use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use tapline_core::Pid;
use tapline_model::store::{Archive, Keep};
use tapline_report::{Export, Output};

use super::FolderPattern;
use crate::terminal;

/// How many names a launched program's folder may try.
const MAX_NAMES: u32 = 100;

/// A folder that is locked, and from which earlier results have been moved aside.
pub struct Reservation {
    output: Output,
    is_new: bool,
    archive: Option<Archive>,
}

impl Reservation {
    /// Fails if the folder is in use, or if the result or one of the exports could not be written.
    pub fn take(folder: &Path, exports: &[Export], keep: Keep) -> Result<Reservation> {
        let is_new = !folder.exists();
        let mut output = Output::open(folder, exports)?;
        output.folder.lock()?;
        let archive = output.folder.archive(keep)?;
        Ok(Reservation { output, is_new, archive })
    }

    /// For a program that has just been launched. It is too late to refuse, so where the folder of its id is not to be
    /// had, it gets that of `ID-2`, and so on. Programs in different containers often have the same id.
    pub fn for_launched(pattern: &FolderPattern, pid: Pid, exports: &[Export]) -> Result<Reservation> {
        let take = |folder: &Path| Reservation::take(folder, exports, Keep::AnyResult);
        let wanted = pattern.expand(pid);
        take(&wanted).or_else(|refusal| {
            let others = (2..=MAX_NAMES).map(|number| pattern.expand(format!("{pid}-{number}")));
            let Some(other) = others.filter(|folder| !folder.exists()).find_map(|folder| take(&folder).ok()) else {
                return Err(refusal);
            };
            let (wanted, taken) = (wanted.display(), other.output.folder.path().display());
            terminal::note(format!("{wanted} is taken, so this run writes to {taken}"));
            Ok(other)
        })
    }

    /// Finds what would go wrong with a pattern that has `%p`, before there is a process, by trying a made-up id.
    pub fn rehearse(pattern: &FolderPattern, exports: &[Export]) -> Result<()> {
        let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let stand_in = format!("PID{}x{nanoseconds}", std::process::id());
        let folder = pattern.expand(&stand_in);
        let outcome = Reservation::take(&folder, exports, Keep::AnyResult).map(Reservation::cancel);
        // The folders above these stay, since another tapline may be about to use them.
        let made_up = folder.ancestors().take_while(|path| path.to_string_lossy().contains(&stand_in));
        made_up.for_each(|path| _ = std::fs::remove_dir(path));
        outcome
    }

    /// Says where the earlier results went.
    pub fn confirm(self) -> Output {
        if let Some(archive) = self.archive {
            terminal::note(format!("moved the earlier run's results to {}", archive.path.display()));
        }
        self.output
    }

    /// Leaves the folder as it was found.
    pub fn cancel(self) {
        self.archive.into_iter().for_each(Archive::restore);
        if self.is_new {
            self.output.folder.remove_if_empty();
        }
    }
}
