//! Which frame to name a stack by, so that the rows of a ranking do not all read the same.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tapline_model::{Frame, own_frame};

/// A frame is a wrapper's if most stacks pass through it, and at least this many.
const MIN_SHARERS: usize = 3;

/// What a set of stacks have in common.
#[derive(Default)]
pub struct Commonplaces {
    stacks: usize,
    frames: HashMap<Arc<Frame>, usize>,
    /// Stacks from the user's own frame outward.
    tails: HashMap<Vec<Arc<Frame>>, usize>,
}

impl Commonplaces {
    pub fn of<'a>(stacks: impl IntoIterator<Item = &'a [Arc<Frame>]>) -> Commonplaces {
        let mut common = Commonplaces::default();
        for frames in stacks {
            common.stacks += 1;
            *common.tails.entry(frames[own_frame(frames).unwrap_or(0)..].to_vec()).or_default() += 1;
            for frame in HashSet::<_>::from_iter(frames) {
                *common.frames.entry(frame.clone()).or_default() += 1;
            }
        }
        common
    }

    /// Usually the user's own frame. It lies further out if that is a wrapper like `xmalloc`, and further in if the
    /// stacks differ only inside a library, as under an interpreter.
    pub fn telling_frame(&self, frames: &[Arc<Frame>]) -> usize {
        let own = own_frame(frames).unwrap_or(0);
        let is_rare = |at: &usize| {
            let sharers = self.frames.get(&frames[*at]).copied().unwrap_or(0);
            sharers < MIN_SHARERS || sharers * 2 <= self.stacks
        };
        let telling = if self.tails.get(&frames[own..]).is_some_and(|&sharers| sharers >= MIN_SHARERS) {
            (0..own).find(is_rare)
        } else {
            (own..frames.len()).filter(|&at| frames[at].system == frames[own].system).find(is_rare)
        };
        telling.unwrap_or(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames whose names start with `_` are the system's.
    fn telling_names(stacks: &[&str]) -> Vec<String> {
        let frame =
            |name: &str| Frame { function: Some(name.into()), system: name.starts_with('_'), ..Frame::default() };
        let stacks: Vec<Vec<_>> =
            stacks.iter().map(|stack| stack.split(' ').map(frame).map(Arc::new).collect()).collect();
        let common = Commonplaces::of(stacks.iter().map(Vec::as_slice));
        stacks.iter().map(|frames| frames[common.telling_frame(frames)].name()).collect()
    }

    #[test]
    fn a_stack_is_named_by_what_sets_it_apart() {
        assert_eq!(telling_names(&["_new a main", "_strdup b main", "main _start"]), ["a", "b", "main"]);
        assert_eq!(telling_names(&["xmalloc a main", "xmalloc b main", "xmalloc c main"]), ["a", "b", "c"]);
        assert_eq!(telling_names(&["_gc _a _vm main", "_gc _b _vm main", "_gc _c _vm main"]), ["_a", "_b", "_c"]);
        assert_eq!(Commonplaces::default().telling_frame(&[]), 0);
    }
}
