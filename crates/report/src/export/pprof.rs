//! A heap profile for pprof: the parts of its `profile.proto` that outstanding blocks need, compressed with gzip.

use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use rustc_hash::FxBuildHasher;
use tapline_model::{Frame, FrameTable, Leaks, Report, Site};

// Text is an index into `strings`, and ids count from 1.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    /// Inlined calls first, then the function that they are in.
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

#[derive(Default)]
struct Tables<'a> {
    strings: IndexSet<String>,
    frames: FrameTable,
    /// The frames of each return address, by their indexes.
    locations: IndexMap<Vec<usize>, &'a [Arc<Frame>], FxBuildHasher>,
    /// A name and a file.
    functions: IndexSet<(u64, u64)>,
}

pub fn write(report: &Report, leaks: &Leaks) -> Vec<u8> {
    let mut tables = Tables::default();
    tables.text("");
    let sample_types = [("inuse_objects", "count"), ("inuse_space", "bytes")]
        .map(|(name, unit)| ValueType { name: tables.text(name), unit: tables.text(unit) });
    let samples = leaks.sites.iter().map(|site| tables.sample(site)).collect();
    let locations = std::mem::take(&mut tables.locations).into_values().zip(1..);
    let locations = locations.map(|(frames, id)| tables.location(id, frames)).collect();
    let comments = report.gaps.iter().map(|gap| tables.text(&gap.to_string())).collect();
    let functions = tables.functions.into_iter().zip(1..);
    let profile = Profile {
        sample_types: sample_types.into(),
        samples,
        locations,
        functions: functions.map(|((name, file), id)| Function { id, name, file }).collect(),
        strings: tables.strings.into_iter().collect(),
        time_nanos: report.runs.first().map_or(0, |run| run.started_ms.saturating_mul(1_000_000)),
        comments,
    };
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&profile.encode_to_vec()).and_then(|()| gzip.finish()).expect("writing to memory cannot fail")
}

impl<'a> Tables<'a> {
    fn text(&mut self, text: &str) -> u64 {
        self.strings.insert_full(text.to_owned()).0 as u64
    }

    fn sample(&mut self, site: &'a Site) -> Sample {
        let calls = site.frames.split_inclusive(|frame| !frame.inlined);
        let mut indexes = Vec::new();
        let location = |frames: &'a [Arc<Frame>]| {
            indexes.clear();
            indexes.extend(frames.iter().map(|frame| self.frames.index(frame)));
            let known = self.locations.get_index_of(&indexes);
            known.unwrap_or_else(|| self.locations.insert_full(indexes.clone(), frames).0) as u64 + 1
        };
        let locations = calls.map(location).collect();
        let pid = site.pid.to_string();
        let labels =
            [("kind", site.kind.name()), ("family", site.family.name()), ("allocator", &site.allocator), ("pid", &pid)];
        let labels = labels.map(|(key, text)| Label { key: self.text(key), text: self.text(text) });
        Sample { locations, values: vec![site.blocks, site.bytes], labels: labels.into() }
    }

    fn location(&mut self, id: u64, frames: &[Arc<Frame>]) -> Location {
        let line = |frame: &Arc<Frame>| {
            let function = (self.text(&frame.name()), self.text(frame.file.as_deref().unwrap_or("")));
            Line { function: self.functions.insert_full(function).0 as u64 + 1, line: frame.line.unwrap_or(0).into() }
        };
        Location { id, lines: frames.iter().map(line).collect() }
    }
}
