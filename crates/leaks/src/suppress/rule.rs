//! One suppression, and whether a stack matches it.

use tapline_core::paths::SLASHES;
use tapline_model::Kind;
use wildmatch::WildMatch;

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    /// The file and line; `None` if it is built in.
    pub source: Option<String>,
    pub kinds: Vec<Kind>,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    /// LeakSanitizer's: any function, file or module of the stack.
    Anywhere(WildMatch),
    /// valgrind's: the innermost frames, starting with the allocator.
    Frames(Vec<FramePattern>),
}

#[derive(Clone, Debug)]
pub enum FramePattern {
    Function(WildMatch),
    Module(WildMatch),
    Source(WildMatch, Option<u32>),
    /// Any number of frames.
    Ellipsis,
}

/// What a frame can be known by.
#[derive(Clone, Copy, Default)]
pub struct Names<'a> {
    pub symbol: Option<&'a str>,
    pub function: Option<&'a str>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub module: Option<&'a str>,
    pub is_inlined: bool,
}

impl<'a> Names<'a> {
    pub fn all(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        [self.function, self.symbol, self.file, self.module].into_iter().flatten()
    }
}

impl Rule {
    /// `stack` starts with the allocator.
    pub fn matches(&self, stack: &[Names]) -> bool {
        match &self.shape {
            Shape::Anywhere(pattern) => stack.iter().flat_map(Names::all).any(|name| pattern.matches(name)),
            Shape::Frames(patterns) => matches_frames(patterns, stack),
        }
    }
}

/// Keeps every position in the stack that the patterns so far can have led to. Inlined frames may be named or not.
fn matches_frames(patterns: &[FramePattern], stack: &[Names]) -> bool {
    let mut reached = vec![false; stack.len() + 1];
    let mut next = reached.clone();
    reached[0] = true;
    for pattern in patterns {
        next.fill(false);
        for position in 0..reached.len() {
            let is_ellipsis = matches!(pattern, FramePattern::Ellipsis);
            let Some(frame) = stack.get(position).filter(|_| reached[position]) else {
                next[position] |= reached[position] && is_ellipsis;
                continue;
            };
            next[position] |= is_ellipsis;
            next[position + 1] |= pattern.matches(frame, position == 0);
            reached[position + 1] |= is_ellipsis || frame.is_inlined;
        }
        if !next.contains(&true) {
            return false;
        }
        std::mem::swap(&mut reached, &mut next);
    }
    true
}

impl FramePattern {
    fn matches(&self, frame: &Names, is_allocator: bool) -> bool {
        // As in valgrind, what has no name is called `???`.
        let is = |pattern: &WildMatch, name: Option<&str>| pattern.matches(name.unwrap_or("???"));
        match self {
            FramePattern::Function(pattern) => {
                is(pattern, frame.function.or(frame.symbol))
                    || frame.symbol.is_some_and(|symbol| pattern.matches(symbol))
            }
            // valgrind's own allocators are in a library of its own.
            FramePattern::Module(_) | FramePattern::Source(..) if is_allocator => true,
            FramePattern::Module(pattern) => is(pattern, frame.module),
            FramePattern::Source(pattern, line) => {
                let name = frame.file.and_then(|file| file.rsplit(SLASHES).next());
                (is(pattern, name) || is(pattern, frame.file)) && line.is_none_or(|line| frame.line == Some(line))
            }
            FramePattern::Ellipsis => true,
        }
    }
}
