//! Stacks for a page. They share most of their frames, so each frame is written once and named by its index.

use std::sync::Arc;

use serde::Serialize;
use tapline_core::paths::file_name;
use tapline_core::{Gap, GapKind};
use tapline_model::{Frame, FrameTable, counted, own_frame};

use super::files::Files;

/// One list in a page has at most this many stacks, and this many frames in them, so that a browser opens it at once.
const MAX_STACKS: usize = 50_000;
const MAX_FRAMES: usize = 1_000_000;

#[derive(Default)]
pub struct Stacks {
    frames: FrameTable,
    left_out: usize,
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
pub struct FrameData {
    name: String,
    /// `file:line`, else the module.
    place: String,
    module: Option<String>,
    /// An index into the page's files, which leave out the system's.
    file: Option<usize>,
    line: Option<u32>,
    system: bool,
    inlined: bool,
}

/// The room that is left in one list of stacks.
#[derive(Default)]
pub struct Budget {
    stacks: usize,
    frames: usize,
}

impl Stacks {
    /// Whether the list has room for this stack. Offer the most important first: after one refusal, all are refused.
    pub fn admit(&mut self, frames: &[Arc<Frame>], budget: &mut Budget) -> bool {
        budget.stacks += 1;
        budget.frames += frames.len();
        let fits = budget.stacks <= MAX_STACKS && budget.frames <= MAX_FRAMES;
        self.left_out += usize::from(!fits);
        fits
    }

    pub fn add<'a>(&mut self, id: &'a str, allocator: &'a str, frames: &[Arc<Frame>]) -> StackData<'a> {
        let indexes = frames.iter().map(|frame| self.frames.index(frame)).collect();
        StackData { id, allocator, frames: indexes, own: own_frame(frames) }
    }

    /// A stack of one frame that stands for `count` stacks that were not admitted.
    pub fn add_remainder(&mut self, count: u64) -> StackData<'static> {
        let function = Some(format!("({})", counted(count, "more stack")));
        StackData { own: None, ..self.add("", "", &[Arc::new(Frame { function, ..Frame::default() })]) }
    }

    pub fn finish(self, files: &mut Files, gaps: &mut Vec<Gap>) -> Vec<FrameData> {
        if self.left_out > 0 {
            let problem = format!("it has no room to list {}, the smallest", counted(self.left_out as u64, "stack"));
            gaps.push(Gap::new(GapKind::Other, "this page", problem).with_remedy("--export text lists them all"));
        }
        let describe = |frame: &Arc<Frame>| {
            let module = frame.module.as_deref().map(|path| file_name(path).to_owned());
            let place = frame.place().map(|(path, line)| format!("{}:{line}", files.root.portable(path)));
            FrameData {
                name: frame.name(),
                place: place.or_else(|| module.clone()).unwrap_or_default(),
                module,
                file: frame.place().filter(|_| !frame.system).map(|(path, _)| files.add(path)),
                line: frame.line,
                system: frame.system,
                inlined: frame.inlined,
            }
        };
        self.frames.iter().map(describe).collect()
    }
}
