//! Stacks for a page. They share most of their frames, so each frame is written once and named by its index.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use tapline_core::paths::file_name;
use tapline_model::{Frame, own_frame};

use super::files::Files;

#[derive(Default)]
pub struct Stacks<'a> {
    frames: IndexSet<&'a Frame, FxBuildHasher>,
}

#[derive(Serialize)]
pub struct StackData<'a> {
    id: &'a str,
    allocator: &'a str,
    frames: Vec<usize>,
    /// The position of the user's own frame.
    own: Option<usize>,
}

#[derive(Serialize)]
pub struct FrameData<'a> {
    name: String,
    /// `file:line`, else the module.
    place: String,
    module: Option<&'a str>,
    /// An index into the page's files, which leave out the system's.
    file: Option<usize>,
    line: Option<u32>,
    system: bool,
    inlined: bool,
}

impl<'a> Stacks<'a> {
    pub fn add(&mut self, id: &'a str, allocator: &'a str, frames: &'a [Arc<Frame>]) -> StackData<'a> {
        StackData {
            id,
            allocator,
            frames: frames.iter().map(|frame| self.frames.insert_full(frame).0).collect(),
            own: own_frame(frames),
        }
    }

    pub fn into_frames(self, files: &mut Files) -> Vec<FrameData<'a>> {
        let describe = |frame: &'a Frame| {
            let module = frame.module.as_deref().map(file_name);
            let place = frame.place().map(|(path, line)| format!("{}:{line}", files.root.portable(path)));
            FrameData {
                name: frame.name(),
                place: place.unwrap_or_else(|| module.unwrap_or_default().to_owned()),
                module,
                file: frame.place().filter(|_| !frame.system).map(|(path, _)| files.add(path)),
                line: frame.line,
                system: frame.system,
                inlined: frame.inlined,
            }
        };
        self.frames.into_iter().map(describe).collect()
    }
}
