//! The formats that a result can be written in, one module each.

mod cobertura;
mod folded;
mod lcov;
mod names;
mod pprof;
mod sarif;
mod sonar;
#[cfg(test)]
mod tests;
pub(crate) mod xml;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use tapline_core::text::Encoding;
use tapline_model::Report;

use crate::root::Root;
use crate::{Error, Result, leakdiag, occ};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Html,
    Text,
    Lcov,
    Cobertura,
    Sonar,
    Occ,
    Leakdiag,
    Sarif,
    Pprof,
    Folded,
}

/// One half of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Leaks,
    Coverage,
}

/// `FORMAT[:PATH]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    pub format: Format,
    pub destination: Destination,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The output folder, under the format's default name.
    Folder,
    Stdout,
    Path(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The folder that paths are made relative to, if not the one that tapline ran in.
    pub root: Option<String>,
    /// Of sources without a byte order mark, if not UTF-8.
    pub source_encoding: Option<&'static Encoding>,
}

impl Format {
    pub const ALL: &[Format] = {
        use Format::*;
        &[Html, Text, Lcov, Cobertura, Sonar, Occ, Leakdiag, Sarif, Pprof, Folded]
    };

    /// The name, the default file, and the part of a result that it cannot do without.
    fn facts(self) -> (&'static str, &'static str, Option<Part>) {
        match self {
            Format::Html => ("html", "index.html", None),
            Format::Text => ("text", "report.txt", None),
            Format::Lcov => ("lcov", "lcov.info", Some(Part::Coverage)),
            Format::Cobertura => ("cobertura", "cobertura.xml", Some(Part::Coverage)),
            Format::Sonar => ("sonar", "sonar.xml", Some(Part::Coverage)),
            Format::Occ => ("occ", "coverage.cov", Some(Part::Coverage)),
            Format::Leakdiag => ("leakdiag", "leakdiag.xml", Some(Part::Leaks)),
            Format::Sarif => ("sarif", "leaks.sarif", Some(Part::Leaks)),
            Format::Pprof => ("pprof", "heap.pb.gz", Some(Part::Leaks)),
            Format::Folded => ("folded", "stacks.folded", Some(Part::Leaks)),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().0
    }

    pub fn default_name(self) -> &'static str {
        self.facts().1
    }

    pub fn needs(self) -> Option<Part> {
        self.facts().2
    }

    pub fn render(self, report: &Report, options: &Options) -> Result<Vec<u8>> {
        let leaks = || report.leaks.as_ref().ok_or(Error::NothingToExport { format: self, part: Part::Leaks });
        let coverage = || report.coverage.as_ref().ok_or(Error::NothingToExport { format: self, part: Part::Coverage });
        let root = options.root_of(report);
        Ok(match self {
            Format::Html => crate::html::report(report, &root, options),
            Format::Text => crate::text::full(report, root).into_bytes(),
            Format::Lcov => lcov::write(&coverage()?.files(), &root),
            Format::Cobertura => cobertura::write(&coverage()?.files(), &report.runs, &root),
            Format::Sonar => sonar::write(&coverage()?.files(), &root),
            Format::Occ => occ::binary(&occ::Heading::of([report]), coverage()?),
            Format::Leakdiag => leakdiag::log_of_all(report, leaks()?),
            Format::Sarif => sarif::write(report, leaks()?, &root),
            Format::Pprof => pprof::write(report, leaks()?),
            Format::Folded => folded::write(leaks()?),
        })
    }
}

impl Export {
    /// What the user should be told of it: each way in which its figures differ from the result's.
    pub fn caveats(&self, report: &Report, options: &Options) -> Vec<String> {
        match (self.format, &report.coverage) {
            (Format::Lcov, Some(coverage)) => lcov::caveats(&coverage.files(), &options.root_of(report)),
            _ => Vec::new(),
        }
    }

    /// Whether it makes a file for each process and snapshot, in the folder that its destination names.
    pub fn is_series(&self) -> bool {
        self.format == Format::Leakdiag
            && match &self.destination {
                Destination::Folder => true,
                Destination::Path(path) => !path.extension().is_some_and(|end| end.eq_ignore_ascii_case("xml")),
                Destination::Stdout => false,
            }
    }
}

impl Options {
    pub(crate) fn root_of(&self, report: &Report) -> Root {
        self.root.clone().map_or_else(|| Root::of(report), Root)
    }
}

impl Part {
    /// The command that measures it.
    pub fn command(self) -> &'static str {
        match self {
            Part::Leaks => "leaks",
            Part::Coverage => "cover",
        }
    }
}

impl Destination {
    /// Splits `FORMAT[:PATH]` at the first colon, since a Windows path has one of its own.
    pub fn split(text: &str) -> (&str, Destination) {
        match text.split_once(':').unwrap_or((text, "")) {
            (format, "") => (format, Destination::Folder),
            (format, "-") => (format, Destination::Stdout),
            (format, path) => (format, Destination::Path(path.into())),
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Format, String> {
        Format::ALL.iter().copied().find(|format| format.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = Format::ALL.iter().map(|format| format.name()).collect();
            format!("there is no format {name:?}; choose from {}", names.join(", "))
        })
    }
}

impl FromStr for Export {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Export, String> {
        let (format, destination) = Destination::split(text);
        Ok(Export { format: format.parse()?, destination })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Part::Leaks => "leaks",
            Part::Coverage => "coverage",
        })
    }
}
