//! The binary `.cov`: a mark, then protobuf messages that each follow their length.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::UNIX_EPOCH;

use prost::Message;
use tapline_core::paths;
use tapline_model::store::limits;
use tapline_model::{Coverage, CoveredFile, CoveredModule, Error, Report, Result, Run};

use super::{Heading, files_of};

const MARK: &[u8] = &[0xDC, 0xF6, 0xC6, 0x84, 0x05];
/// The tag of a file or a line.
pub const OPENER: u8 = 0x12;

// OpenCppCoverage rejects a message that lacks a required field, so zeros are written too.
#[derive(Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(int32, required, tag = "2")]
    exit_code: i32,
    #[prost(uint64, required, tag = "3")]
    module_count: u64,
}

#[derive(Message)]
struct Module {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(message, repeated, tag = "2")]
    files: Vec<File>,
}

#[derive(Message)]
struct File {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(message, repeated, tag = "2")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint32, required, tag = "1")]
    number: u32,
    #[prost(bool, required, tag = "2")]
    ran: bool,
}

pub fn write(heading: &Heading, coverage: &Coverage) -> Vec<u8> {
    let Heading { name, exit_code } = heading.clone();
    let header = Header { name, exit_code, module_count: coverage.modules.len() as u64 };
    let mut bytes = [MARK, &header.encode_length_delimited_to_vec()].concat();
    for module in &coverage.modules {
        let files = files_of(module).into_iter().map(File::from).collect();
        bytes.extend(Module { path: module.path.clone(), files }.encode_length_delimited_to_vec());
    }
    bytes
}

/// Also true of a file that ends within the mark.
pub fn starts_like(start: &[u8]) -> bool {
    start.starts_with(MARK) || MARK.starts_with(start)
}

pub fn read(path: &Path, bytes: &[u8]) -> Result<Report> {
    let mut messages = Messages { path, rest: bytes.strip_prefix(MARK).unwrap_or_default() };
    let header: Header = messages.take()?;
    limits::check_entries(path, header.module_count)?;
    let modules = (0..header.module_count).map(|_| messages.take::<Module>().map(CoveredModule::from));
    let modules = modules.collect::<Result<Vec<_>>>()?;
    if !messages.rest.is_empty() {
        return Err(messages.damaged("there is more after its last module"));
    }
    // The format has no time, and without one all runs of a program would be taken for the same run.
    let written = path.metadata().and_then(|metadata| metadata.modified()).ok();
    let is_linux = modules.first().is_some_and(|module| !paths::is_windows(&module.path));
    let run = Run {
        system: if is_linux { "linux" } else { "windows" }.into(),
        command: vec![header.name],
        started_ms: written.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default().as_millis()
            as u64,
        exit_code: Some(header.exit_code),
        ..Run::default()
    };
    Ok(Report { coverage: Some(Coverage { modules, ..Coverage::default() }), ..Report::new(run) })
}

struct Messages<'a> {
    path: &'a Path,
    rest: &'a [u8],
}

impl Messages<'_> {
    fn take<M: Message + Default>(&mut self) -> Result<M> {
        let truncated = || Error::Truncated { path: self.path.to_owned() };
        // Only the last byte of a length lacks the top bit.
        if self.rest.iter().all(|byte| byte & 0x80 != 0) {
            return Err(truncated());
        }
        let length = prost::decode_length_delimiter(&mut self.rest).map_err(|problem| self.damaged(problem))?;
        let message = self.rest.split_off(..length).ok_or_else(truncated)?;
        M::decode(message).map_err(|problem| self.damaged(problem))
    }

    fn damaged(&self, problem: impl ToString) -> Error {
        Error::Damaged { path: self.path.to_owned(), problem: problem.to_string() }
    }
}

impl From<CoveredFile> for File {
    fn from(file: CoveredFile) -> File {
        File { lines: file.lines().into_iter().map(|(number, ran)| Line { number, ran }).collect(), path: file.path }
    }
}

impl From<Module> for CoveredModule {
    fn from(module: Module) -> CoveredModule {
        CoveredModule { path: module.path, files: module.files.into_iter().map(CoveredFile::from).collect() }
    }
}

impl From<File> for CoveredFile {
    fn from(file: File) -> CoveredFile {
        let mut lines = BTreeMap::<u32, bool>::new();
        for line in file.lines {
            *lines.entry(line.number).or_default() |= line.ran;
        }
        let those = |wanted| lines.iter().filter(|(_, ran)| **ran == wanted).map(|(number, _)| *number).collect();
        CoveredFile { path: file.path, hit: those(true), missed: those(false), ..CoveredFile::default() }
    }
}
