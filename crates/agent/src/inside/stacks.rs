//! Giving each distinct stack one record.

use core::slice;
use core::sync::atomic::AtomicU64;

use super::walk::{Sink, walk};
use super::{WORD, Word, arena, bucket, system};
use crate::layout::{
    CACHE_SETS, CACHE_WAYS, Check, MAX_STACK_ID, STACK_BUCKETS, STACK_PAGES, STACKS_PER_PAGE, Stack, StackFrame,
    StackKey, State, UNCHECKABLE,
};

fn stack_at(cell: usize) -> Option<&'static Stack> {
    // SAFETY: cells hold zero or a published stack, which never changes or goes away.
    unsafe { (cell as *const Stack).as_ref() }
}

pub fn by_id(state: &State, id: u32) -> Option<&'static Stack> {
    let page = state.stack_pages[id as usize / STACKS_PER_PAGE % STACK_PAGES].get();
    stack_at(page_at(page)?[id as usize % STACKS_PER_PAGE].get())
}

fn page_at(address: usize) -> Option<&'static [AtomicU64; STACKS_PER_PAGE]> {
    // SAFETY: the address is zero or a page's, and pages stay mapped.
    unsafe { (address as *const [AtomicU64; STACKS_PER_PAGE]).as_ref() }
}

/// The stack of the hooked call whose frame pointer is `base`. Fails if there is no room for another.
///
/// Programs allocate from the same few places over and over, so this first tries the stacks that were last seen at
/// this return address and depth.
#[inline(always)]
pub fn identify(state: &State, base: usize, key: StackKey) -> Option<&'static Stack> {
    // SAFETY: the hook's return address follows its saved frame pointer.
    let caller = unsafe { *((base + WORD) as *const usize) };
    let place = (caller as u64).rotate_left(24) ^ base as u64 ^ key.owner;
    let ways = &state.stack_cache[bucket(place, CACHE_SETS)];
    let room = system::known_stack_end(state, base) - base;
    for way in ways {
        let Some(stack) = stack_at(way.get()) else { break };
        if stack.key == key && stack.span as usize <= room && is_in_place(stack, base) {
            return Some(stack);
        }
    }
    identify_by_walk(state, base, &key, ways)
}

// Inlined, this loop runs out of registers and takes twice the instructions.
#[inline(never)]
fn is_in_place(stack: &Stack, base: usize) -> bool {
    // SAFETY: the checks follow the record.
    let checks = unsafe { slice::from_raw_parts((&raw const *stack).add(1).cast::<Check>(), stack.check_count.into()) };
    checks.iter().all(|check| {
        // SAFETY: the offset is within the stack's span, which the caller found readable.
        let found = unsafe { ((base + check.offset as usize) as *const usize).read_unaligned() };
        found == (check.value as usize).wrapping_add(base & check.relative as isize as usize)
    })
}

#[inline(never)]
fn identify_by_walk(
    state: &State,
    base: usize,
    key: &StackKey,
    ways: &[AtomicU64; CACHE_WAYS],
) -> Option<&'static Stack> {
    let mut digest = Digest { hash: key.owner ^ u64::from(key.hook) << 48, frames: 0, checks: 0 };
    let ending = walk(state, base, &mut digest).ending;
    let chain = &state.stack_buckets[bucket(digest.hash, STACK_BUCKETS)];
    let known = core::iter::successors(stack_at(chain.get()), |stack| stack_at(stack.next as usize)).find(|stack| {
        stack.hash == digest.hash && stack.frame_count == digest.frames && stack.ending == ending && stack.key == *key
    });
    let stack = known.or_else(|| record(state, base, key, &digest, chain))?;

    let address = &raw const *stack as usize;
    if stack.span != UNCHECKABLE && ways.iter().all(|way| way.get() != address) {
        (1..CACHE_WAYS).rev().for_each(|way| ways[way].set(ways[way - 1].get()));
        ways[0].set(address);
    }
    Some(stack)
}

/// Threads that meet a new stack at once each record it. tapline groups blocks by their frames anyway.
#[cold]
fn record(state: &State, base: usize, key: &StackKey, digest: &Digest, chain: &AtomicU64) -> Option<&'static Stack> {
    if state.stack_count.get() >= MAX_STACK_ID as usize {
        return None;
    }
    let (check_count, frame_count) = (usize::from(digest.checks), usize::from(digest.frames));
    let size = size_of::<Stack>() + check_count * size_of::<Check>() + frame_count * size_of::<StackFrame>();
    let address = arena::allocate(state, &state.stack_arena, size)?;
    let id = state.stack_count.add(1) + 1;
    let page = state.stack_pages.get(id / STACKS_PER_PAGE)?;
    let page = page_at(arena::get_or_allocate(state, &state.stack_arena, page, STACKS_PER_PAGE * 8)?)?;

    // SAFETY: the allocation is zeroed, this thread's alone, and has room for these three in a row.
    let (stack, checks, frames) = unsafe {
        let checks = (address as *mut Stack).add(1).cast::<Check>();
        let frames = slice::from_raw_parts_mut(checks.add(check_count).cast::<StackFrame>(), frame_count);
        (&mut *(address as *mut Stack), slice::from_raw_parts_mut(checks, check_count), frames)
    };
    let mut writer = Writer { checks: checks.iter_mut(), frames: frames.iter_mut() };
    let outcome = walk(state, base, &mut writer);
    let is_checkable = outcome.span.is_some() && writer.checks.next().is_none();
    *stack = Stack {
        key: *key,
        next: 0,
        hash: digest.hash,
        id: id as u32,
        span: outcome.span.filter(|_| is_checkable).unwrap_or(UNCHECKABLE),
        check_count: digest.checks,
        frame_count: digest.frames,
        ending: outcome.ending,
    };
    page[id % STACKS_PER_PAGE].set(address);
    loop {
        let next = chain.get();
        stack.next = next as u64;
        if chain.replace_if(next, address) {
            return Some(stack);
        }
    }
}

/// Identifies a stack by 64 bits, each of which depends on every frame.
struct Digest {
    hash: u64,
    frames: u16,
    checks: u16,
}

impl Sink for Digest {
    #[inline]
    fn frame(&mut self, frame: StackFrame) {
        let mixed = (self.hash ^ frame.0).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        self.hash = mixed ^ mixed >> 32;
        self.frames += 1;
    }

    #[inline]
    fn check(&mut self, _: Check) {
        self.checks += 1;
    }
}

struct Writer<'a> {
    checks: slice::IterMut<'a, Check>,
    frames: slice::IterMut<'a, StackFrame>,
}

impl Sink for Writer<'_> {
    fn frame(&mut self, frame: StackFrame) {
        self.frames.next().into_iter().for_each(|place| *place = frame);
    }

    fn check(&mut self, check: Check) {
        self.checks.next().into_iter().for_each(|place| *place = check);
    }
}
