//! Finding the id of a call's stack: in the cache, or else by a walk and the tree of callers.

use core::mem::MaybeUninit;

use super::cache::{self, Tag, Writer};
use super::call::Call;
use super::tree::{self, Cursor, Leaf};
use super::walk::{Check, Outcome, Sink, walk};
use super::{WORD, Word, system};
use crate::layout::{CacheSet, StackFrame, StackKey, State, ending};

/// How many frames are collected at a time. The thread's stack may have little room, so deeper ones take more walks.
const WINDOW: usize = 32;

#[derive(Clone, Copy)]
pub struct Stack {
    pub id: u32,
    pub ending: u32,
}

/// Fails if the stack is new and there is no room for it.
#[inline(always)]
pub fn identify(call: &Call, tag: Tag) -> Option<Stack> {
    let (state, base) = (call.state(), call.base());
    let set = cache::set_for(state, call.return_address, base, tag);
    let last = system::known_stack_end(state, base) - base - WORD;
    cache::find(state, set, tag, base, last).or_else(|| identify_by_walk(call, tag, set))
}

#[inline(never)]
fn identify_by_walk(call: &Call, tag: Tag, set: &CacheSet) -> Option<Stack> {
    let (state, base) = (call.state(), call.base());
    // The epoch is read first, so that an entry is stale if any of the rest changes meanwhile.
    let epoch = state.config.cache_epoch.get();
    let depth = if call.changes_mappings() { &state.config.walk_depth } else { &state.config.block_depth }.get();
    let key = StackKey {
        owner: tag.owner,
        generation: state.config.generation.get() as u64,
        hook: tag.hook_and_size as u32,
        size_high: (tag.hook_and_size >> 32) as u32,
    };

    let mut window = Window::new();
    let outcome = window.fill(state, base, depth, usize::MAX);
    let (checks, (frames, ending)) = (window.checks, kept(window.frames, depth, &outcome));
    let leaf = enter(state, base, &mut window, frames, key, ending)?;
    let stack = Stack { id: leaf.id, ending };
    // Recursive code has many stacks that come only once, and those would push the useful ones out.
    if !leaf.is_new
        && outcome.is_checkable
        && let Some(writer) = Writer::claim(state, set, epoch, checks)
    {
        remember(state, base, writer, (tag, epoch), stack, (frames, depth));
    }
    Some(stack)
}

/// How many of a walk's frames are kept, and how the stack then ends.
fn kept(frames: usize, depth: usize, outcome: &Outcome) -> (usize, u32) {
    match outcome.ending {
        // What an allocator takes for itself is never reported.
        ending::NESTED | ending::POOLED => (0, outcome.ending),
        _ if frames > depth => (depth, ending::TRUNCATED),
        ending => (frames, ending),
    }
}

/// Finds or adds the stack of the innermost `frames` frames. `window` holds the outermost of those.
#[inline]
fn enter(state: &State, base: usize, window: &mut Window, frames: usize, key: StackKey, ending: u32) -> Option<Leaf> {
    let (mut cursor, mut innermost) = (Cursor::above_outermost_frame(state), 0);
    for index in (0..frames).rev() {
        if window.get(index).is_none() {
            window.fill(state, base, index + 1, index + 1);
        }
        // A frame can have vanished only if a guess had led into memory that another thread has since changed.
        let Some(StackFrame(frame)) = window.get(index) else { continue };
        if innermost != 0 {
            cursor.descend(innermost)?;
        }
        innermost = frame;
    }
    cursor.leaf(innermost, key, ending)
}

/// Fills a cache entry from another walk, which counts only if it finds the very same stack.
#[inline(never)]
fn remember(
    state: &State,
    base: usize,
    writer: Writer,
    (tag, epoch): (Tag, usize),
    stack: Stack,
    (frames, depth): (usize, usize),
) {
    let mut recorder = Recorder { writer, expected: tree::frames_of(state, stack.id), frames: 0, is_same: true };
    let outcome = walk(state, base, &mut recorder);
    let is_same = recorder.is_same && kept(recorder.frames, depth, &outcome) == (frames, stack.ending);
    recorder.writer.finish(tag, epoch, (is_same && outcome.is_checkable).then_some(stack));
}

/// A walk finds the innermost frame first, and the tree starts at the outermost. This keeps the last frames of a walk
/// that come before a limit.
struct Window {
    ring: [MaybeUninit<StackFrame>; WINDOW],
    limit: usize,
    /// After this many frames the walk may stop.
    enough: usize,
    /// How many the walk found in all.
    frames: usize,
    checks: usize,
}

impl Window {
    #[inline]
    fn new() -> Window {
        Window { ring: [MaybeUninit::uninit(); WINDOW], limit: 0, enough: 0, frames: 0, checks: 0 }
    }

    #[inline(never)]
    fn fill(&mut self, state: &State, base: usize, limit: usize, enough: usize) -> Outcome {
        (self.limit, self.enough, self.frames, self.checks) = (limit, enough, 0, 0);
        walk(state, base, self)
    }

    #[inline]
    fn get(&self, index: usize) -> Option<StackFrame> {
        let end = self.frames.min(self.limit);
        // SAFETY: the last walk wrote the places of the last frames before `end`.
        (index < end && end - index <= WINDOW).then(|| unsafe { self.ring[index % WINDOW].assume_init() })
    }
}

impl Sink for Window {
    #[inline]
    fn frame(&mut self, frame: StackFrame) {
        if self.frames < self.limit {
            self.ring[self.frames % WINDOW].write(frame);
        }
        self.frames += 1;
    }

    #[inline]
    fn check(&mut self, _: Check) {
        self.checks += 1;
    }

    #[inline]
    fn has_enough(&self) -> bool {
        self.frames >= self.enough
    }
}

/// Writes a walk's checks to the cache, and compares its frames with those expected.
struct Recorder<I> {
    writer: Writer,
    expected: I,
    frames: usize,
    is_same: bool,
}

impl<I: Iterator<Item = u64>> Sink for Recorder<I> {
    #[inline]
    fn frame(&mut self, frame: StackFrame) {
        self.is_same &= self.expected.next().is_none_or(|expected| expected == frame.0);
        self.frames += 1;
    }

    #[inline]
    fn check(&mut self, check: Check) {
        self.writer.push(check);
    }
}
