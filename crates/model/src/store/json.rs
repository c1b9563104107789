//! A result as JSON.

use std::path::Path;

use serde::{Deserialize, Deserializer};
use tapline_core::{Gap, text};

use crate::{Coverage, FORMAT, History, Leaks, ProcessMemory, Report, Run};
use crate::{Error, Result};

pub const OPENER: u8 = b'{';

/// All that every version of the format has in common.
#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

/// A [`Report`] that still knows which of its keys were missing.
#[derive(Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    runs: Vec<Run>,
    gaps: Option<Vec<Gap>>,
    #[serde(default, deserialize_with = "present")]
    leaks: Option<Option<Leaks>>,
    #[serde(default, deserialize_with = "present")]
    coverage: Option<Option<Coverage>>,
    memory: Option<Vec<ProcessMemory>>,
    #[serde(default)]
    history: History,
}

fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(value: D) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

pub fn write(report: &Report) -> Vec<u8> {
    let mut json = serde_json::to_vec(report).expect("the model has only text as keys");
    json.push(b'\n');
    json
}

pub fn read(path: &Path, bytes: &[u8]) -> Result<Report> {
    let json = text::decode(bytes, None);
    let problem = match serde_json::from_str::<Stored>(&json) {
        Ok(stored) => return stored.into_report(path),
        Err(problem) => problem,
    };
    let path = path.to_owned();
    Err(match serde_json::from_str::<Versioned>(&json) {
        Ok(Versioned { format }) if format > FORMAT.into() => Error::Newer { path, format },
        Err(outer) if outer.is_eof() => Error::Truncated { path },
        Err(outer) if outer.is_data() => Error::Foreign { path },
        _ => Error::Damaged { path, problem: text::printable(&problem.to_string()).into_owned() },
    })
}

impl Stored {
    fn into_report(self, path: &Path) -> Result<Report> {
        let Stored { format, runs, gaps, leaks, coverage, memory, history } = self;
        let path = path.to_owned();
        if format > FORMAT {
            return Err(Error::Newer { path, format: format.into() });
        }
        // Other writers may leave these out. tapline never does, and to do without one would hide what it held.
        let keys = [("gaps", gaps.is_some()), ("leaks", leaks.is_some()), ("coverage", coverage.is_some())];
        let missing = keys.into_iter().find(|(_, is_there)| !is_there);
        if let Some((key, _)) = missing.filter(|_| runs.iter().any(|run| !run.version.is_empty())) {
            return Err(Error::Damaged { path, problem: format!("missing field `{key}`") });
        }
        let (leaks, coverage) = (leaks.flatten(), coverage.flatten());
        if format == 0 || (runs.is_empty() && leaks.is_none() && coverage.is_none()) {
            return Err(Error::Foreign { path });
        }
        let memory = memory.or_else(|| leaks.as_ref().map(ProcessMemory::of)).unwrap_or_default();
        Ok(Report { format, runs, gaps: gaps.unwrap_or_default(), leaks, coverage, memory, history })
    }
}
