//! `--export_type`, and the names that OpenCppCoverage gives its files.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;

use anyhow::Result;
use tapline_model::Report;
use tapline_model::store::{rehearse, replace_file, write_file};
use tapline_report::Format;
use tapline_report::occ::{self, Heading};

use super::options::{self, Options};

/// `TYPE[:PATH]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExportType {
    kind: Kind,
    path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Html,
    Cobertura,
    Binary,
}

/// The files to write.
pub struct Exports(Vec<File>);

struct File {
    kind: Kind,
    path: PathBuf,
    /// Whether the user gave this very path, and so means any link that is there.
    is_named: bool,
}

impl Exports {
    /// Fails now, rather than after the run, if a path that the user named cannot be written.
    pub fn plan(options: &Options) -> Result<Exports> {
        let program = options.program.first().and_then(|program| Path::new(program).file_stem());
        let stem = program.map_or("CoverageOutput".into(), |stem| stem.to_string_lossy());
        let default = [ExportType { kind: Kind::Html, path: None }];
        let mut files = Vec::new();
        for ExportType { kind, path: named } in
            if options.export_type.is_empty() { &default } else { &options.export_type[..] }
        {
            let mut path = named.clone().unwrap_or_else(|| kind.default_name(&stem, SystemTime::now()).into());
            if *kind == Kind::Html {
                path.push(Format::Html.default_name());
            }
            if named.is_some() {
                rehearse(&path)?;
            }
            files.push(File { kind: *kind, path, is_named: named.is_some() && *kind != Kind::Html });
        }
        Ok(Exports(files))
    }

    /// Returns their paths.
    pub fn write(self, report: &Report, heading: &Heading) -> Result<Vec<PathBuf>> {
        let none = Default::default();
        let coverage = report.coverage.as_ref().unwrap_or(&none);
        for File { kind, path, is_named } in &self.0 {
            let bytes = match kind {
                Kind::Html => Format::Html.render(report, &Default::default())?,
                Kind::Cobertura => {
                    occ::cobertura(coverage, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs())
                }
                Kind::Binary => occ::binary(heading, coverage),
            };
            if *is_named { write_file(path, &bytes)? } else { replace_file(path, &bytes)? }
        }
        Ok(self.0.into_iter().map(|file| file.path).collect())
    }
}

impl Kind {
    fn default_name(self, stem: &str, now: SystemTime) -> String {
        match self {
            Kind::Html => {
                let time = humantime::format_rfc3339_seconds(now).to_string();
                format!(
                    "CoverageReport-{}",
                    time.replace('T', "-").replacen(':', "h", 1).replace(':', "m").replace('Z', "s")
                )
            }
            Kind::Cobertura => format!("{stem}Coverage.xml"),
            Kind::Binary => format!("{stem}.cov"),
        }
    }
}

impl FromStr for ExportType {
    type Err = String;

    fn from_str(text: &str) -> Result<ExportType, String> {
        let (name, path) = text.split_once(':').unwrap_or((text, ""));
        let kind = match name.to_ascii_lowercase().as_str() {
            "html" => Kind::Html,
            "cobertura" => Kind::Cobertura,
            "binary" => Kind::Binary,
            _ => {
                return Err(format!(
                    "'{name}' would be an export plug-in, which tapline cannot load; choose html, cobertura or binary, \
                     and make other formats from the binary with `tapline report`"
                ));
            }
        };
        Ok(ExportType { kind, path: (!path.is_empty()).then(|| options::path(path)) })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_html_folder_is_named_for_the_time() {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
        assert_eq!(Kind::Html.default_name("app", time), "CoverageReport-2023-11-14-22h13m20s");
    }

    #[test]
    fn only_the_first_colon_ends_the_type() {
        assert_eq!("binary:C:/a.cov".parse(), Ok(ExportType { kind: Kind::Binary, path: Some("C:/a.cov".into()) }));
    }
}
