//! `result.json`, read as a user's script would read it: without tapline's own types.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;

use crate::must;

pub struct Results {
    pub json: Value,
    pub sites: Vec<Site>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Lost,
    Indirect,
    Possible,
    Reachable,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Site {
    pub pid: u32,
    pub kind: Kind,
    pub family: String,
    pub allocator: String,
    pub blocks: u64,
    pub bytes: u64,
    pub stack_id: String,
    /// The file has indexes here, which [`Results::read`] looks up.
    #[serde(skip)]
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: Option<String>,
}

/// Of one source file, over all modules. Both are ascending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lines {
    pub hit: Vec<u32>,
    pub missed: Vec<u32>,
}

impl Results {
    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Results {
        let read = || -> anyhow::Result<Results> {
            let json: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
            let frames = Vec::<Frame>::deserialize(&json["frames"])?;
            let frame = |index: &Value| frames.get(index.as_u64()? as usize).cloned();
            let site = |site: &Value| {
                let frames =
                    array(&site["frames"]).map(frame).collect::<Option<_>>().context("a frame is not listed")?;
                anyhow::Ok(Site { frames, ..Site::deserialize(site)? })
            };
            let sites = array(&json["leaks"]["sites"]).map(site).collect::<Result<_, _>>()?;
            Ok(Results { json, sites })
        };
        must(read().with_context(|| format!("cannot read {}", path.as_ref().display())))
    }

    pub fn sites_of(&self, kind: Kind) -> Vec<&Site> {
        self.sites.iter().filter(|site| site.kind == kind).collect()
    }

    #[track_caller]
    pub fn bytes(&self, kind: Kind) -> u64 {
        assert!(self.json["leaks"].is_object(), "the result has no leak check");
        self.sites_of(kind).iter().map(|site| site.bytes).sum()
    }

    /// The one site whose stack has a frame at this line.
    #[track_caller]
    pub fn site_at(&self, file: &str, line: u32) -> &Site {
        match self.sites.iter().filter(|site| site.passes(file, line)).collect::<Vec<_>>()[..] {
            [site] => site,
            ref found => panic!("{} sites pass {file}:{line}, not one, of {:#?}", found.len(), self.sites),
        }
    }

    /// The covered source files, by path.
    pub fn files(&self) -> BTreeMap<String, Lines> {
        let mut files = BTreeMap::<&str, [BTreeSet<u32>; 2]>::new();
        for file in self.file_entries("") {
            let sets = files.entry(file["path"].as_str().expect("a file has a path")).or_default();
            for (set, field) in sets.iter_mut().zip(["hit", "missed"]) {
                set.extend(Vec::<u32>::deserialize(&file[field]).expect("lines are numbers"));
            }
        }
        let lines = |[hit, missed]: [BTreeSet<u32>; 2]| Lines {
            missed: missed.difference(&hit).copied().collect(),
            hit: hit.into_iter().collect(),
        };
        files.into_iter().map(|(path, sets)| (path.to_owned(), lines(sets))).collect()
    }

    /// Of the one covered file whose path ends in `name`.
    #[track_caller]
    pub fn lines(&self, name: &str) -> Lines {
        let files = self.files();
        match files.iter().filter(|(path, _)| ends_in(path, name)).collect::<Vec<_>>()[..] {
            [(_, lines)] => lines.clone(),
            ref found => panic!("{} files are named {name}, not one, of {:#?}", found.len(), files.keys()),
        }
    }

    /// Each module's entry for the files whose path ends in `name`, with their functions and branches.
    pub fn file_entries(&self, name: &str) -> Vec<&Value> {
        let files = array(&self.json["coverage"]["modules"]).flat_map(|module| array(&module["files"]));
        files.filter(|file| file["path"].as_str().is_some_and(|path| ends_in(path, name))).collect()
    }

    /// The gaps of a kind such as `no-debug-info`.
    pub fn gaps(&self, kind: &str) -> Vec<&Value> {
        array(&self.json["gaps"]).filter(|gap| gap["kind"] == kind).collect()
    }
}

impl Site {
    /// Whether a frame is at this line of a file whose path ends in `file`.
    pub fn passes(&self, file: &str, line: u32) -> bool {
        let is_there = |frame: &Frame| frame.file.as_ref().is_some_and(|path| ends_in(path, file));
        self.frames.iter().any(|frame| frame.line == Some(line) && is_there(frame))
    }

    /// From the allocator's caller outward, with `?` where there is no name.
    pub fn functions(&self) -> Vec<&str> {
        self.frames.iter().map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
    }
}

fn array(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// By whole components, with either slash.
fn ends_in(path: &str, name: &str) -> bool {
    Path::new(&path.replace('\\', "/")).ends_with(name)
}
