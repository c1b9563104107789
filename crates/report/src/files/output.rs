//! The output folder, and the other places that exports go to.

use std::path::{Path, PathBuf};

use tapline_model::Report;
use tapline_model::store::{self, Folder, Readers, readers_of_addresses};

use crate::{Destination, Export, Format, Options, Result, leakdiag};

pub struct Output {
    pub folder: Folder,
}

impl Output {
    /// Makes the folder, and fails if the result or one of the exports could not be written.
    pub fn open(folder: &Path, exports: &[Export]) -> Result<Output> {
        let folder = Folder::open(folder)?;
        for export in exports {
            match &export.destination {
                Destination::Folder => folder.claim(export.format.default_name())?,
                Destination::Path(path) if export.is_series() => Folder::rehearse(path)?,
                Destination::Path(path) => store::rehearse(path)?,
                Destination::Stdout => {}
            }
        }
        Ok(Output { folder })
    }

    /// Returns the file that was written, or the first of a series, unless it was standard output.
    pub fn export(&self, export: &Export, report: &Report, options: &Options) -> Result<Option<PathBuf>> {
        // No other export holds addresses.
        let readers = if export.format == Format::Leakdiag { readers_of_addresses(report) } else { Readers::Usual };
        let Some(leaks) = report.leaks.as_ref().filter(|_| export.is_series()) else {
            let bytes = export.format.render(report, options)?;
            return Ok(match &export.destination {
                Destination::Folder => self.folder.write(export.format.default_name(), &bytes, readers).map(Some),
                Destination::Path(path) => self.folder.write_named(path, &bytes, readers).map(|()| Some(path.clone())),
                Destination::Stdout => store::write_stdout(&bytes).map(|()| None),
            }?);
        };
        let mut first = None;
        for (name, log) in leakdiag::logs(report, leaks) {
            let path = match &export.destination {
                Destination::Path(folder) => {
                    let path = folder.join(name);
                    self.folder.replace(&path, &log, readers).map(|()| path)?
                }
                _ => self.folder.write(&name, &log, readers)?,
            };
            first.get_or_insert(path);
        }
        Ok(first)
    }
}
