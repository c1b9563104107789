//! The stack cache, which recognizes a stack without a walk.
//!
//! An entry holds the words that a walk read. If they are in place again, a new walk would find the same frames.
//! Entries are overwritten in place, so each has a version, which is odd while a thread writes it. Nobody waits for
//! that: an entry whose writer never comes back is only lost to the cache.

use core::slice;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize, fence};

use super::stacks::Stack;
use super::walk::Check;
use super::{Word, arena, bucket};
use crate::layout::{CACHE_SETS, CACHE_WAYS, CacheSet, State};

/// A full set takes in one of this many misses, since filling an entry costs a second walk.
const MISSES_PER_EVICTION: usize = 4;
const MIN_CAPACITY: usize = 16;
const CACHE_LINE: usize = 64;

/// What a call must share with an entry, besides the words on its stack.
#[derive(Clone, Copy)]
pub struct Tag {
    pub owner: u64,
    /// The hook's index, below the upper half of the size.
    pub hook_and_size: u64,
}

/// Room for `capacity` checks follows it.
#[repr(C)]
struct Entry {
    version: AtomicUsize,
    epoch: AtomicUsize,
    owner: AtomicU64,
    hook_and_size: AtomicU64,
    stack: AtomicU32,
    ending: AtomicU32,
    check_count: AtomicU32,
    capacity: AtomicU32,
    /// In a set's first entry, how often the full set has missed.
    misses: AtomicUsize,
}

#[repr(C)]
struct StoredCheck {
    offset: AtomicU32,
    /// All ones if `value` counts from the hook's frame pointer.
    relative: AtomicI32,
    value: AtomicUsize,
}

impl Entry {
    #[inline]
    fn at(way: &AtomicU64) -> Option<&'static Entry> {
        // SAFETY: a way holds zero or the address of an entry, which stays mapped.
        unsafe { (way.get() as *const Entry).as_ref() }
    }

    #[inline]
    fn checks(&self, count: &AtomicU32) -> &[StoredCheck] {
        // SAFETY: the checks follow the entry, and no count above its capacity is ever stored.
        unsafe { slice::from_raw_parts((&raw const *self).add(1).cast(), count.load(Relaxed) as usize) }
    }

    /// Whether the words are on the stack at `base`, where words can be read up to the offset `last`.
    // Inlined, this loop runs out of registers and takes twice the instructions.
    #[inline(never)]
    fn is_in_place(&self, base: usize, last: usize) -> bool {
        self.checks(&self.check_count).iter().all(|check| {
            // Each offset is tested, since another thread may be writing those of a deeper stack here.
            let offset = check.offset.load(Relaxed) as usize;
            let expected = check.value.load(Relaxed).wrapping_add(base & check.relative.load(Relaxed) as usize);
            // SAFETY: the caller found the stack readable that far.
            offset <= last && unsafe { ((base + offset) as *const usize).read_unaligned() } == expected
        })
    }
}

/// The set for the calls that return to `caller` with the frame pointer `base`.
#[inline]
pub fn set_for(state: &State, caller: usize, base: usize, tag: Tag) -> &CacheSet {
    &state.stack_cache[bucket((caller as u64).rotate_left(24) ^ base as u64 ^ tag.owner, CACHE_SETS)]
}

/// Words on the stack can be read from `base` up to the offset `last`.
#[inline(always)]
pub fn find(state: &State, set: &CacheSet, tag: Tag, base: usize, last: usize) -> Option<Stack> {
    for way in set {
        let entry = Entry::at(way)?;
        let version = entry.version.load(Acquire);
        if entry.hook_and_size.load(Relaxed) == tag.hook_and_size
            && entry.owner.load(Relaxed) == tag.owner
            && entry.epoch.load(Relaxed) == state.config.cache_epoch.get()
            && entry.is_in_place(base, last)
        {
            let stack = Stack { id: entry.stack.load(Relaxed), ending: entry.ending.load(Relaxed) };
            fence(Acquire);
            if entry.version.load(Relaxed) == version & !1 {
                return Some(stack);
            }
        }
    }
    None
}

/// An entry that this thread alone is writing.
pub struct Writer {
    entry: &'static Entry,
    count: usize,
}

impl Writer {
    /// Takes an entry of `set` with room for `checks`, unless the set is better left as it is.
    pub fn claim(state: &State, set: &CacheSet, epoch: usize, checks: usize) -> Option<Writer> {
        let is_unused = |way: &&AtomicU64| {
            Entry::at(way)
                .is_none_or(|entry| entry.epoch.load(Relaxed) != epoch && entry.version.load(Relaxed) & 1 == 0)
        };
        let way = set.iter().find(is_unused).or_else(|| victim(set))?;
        let old = Entry::at(way);
        if let Some(entry) = old {
            let version = entry.version.load(Relaxed) & !1;
            entry.version.compare_exchange(version, version + 1, AcqRel, Relaxed).ok()?;
            if checks <= entry.capacity.load(Relaxed) as usize {
                return Some(Writer { entry, count: 0 });
            }
        }

        // An outgrown entry stays claimed for ever. Capacities double, so those take less room than their successor.
        let capacity = checks.max(MIN_CAPACITY).next_power_of_two();
        let size = (size_of::<Entry>() + capacity * size_of::<StoredCheck>()).next_multiple_of(CACHE_LINE);
        let address = arena::allocate(state, &state.stack_arena, size)?;
        // SAFETY: the allocation is zeroed, aligned and large enough, and stays mapped.
        let entry = unsafe { &*(address as *const Entry) };
        entry.version.store(1, Relaxed);
        entry.capacity.store(capacity as u32, Relaxed);
        way.replace_if(old.map_or(0, |old| &raw const *old as usize), address).then_some(Writer { entry, count: 0 })
    }

    #[inline]
    pub fn push(&mut self, check: Check) {
        if let Some(stored) = self.entry.checks(&self.entry.capacity).get(self.count) {
            stored.offset.store(check.offset, Relaxed);
            stored.relative.store(-i32::from(check.is_relative), Relaxed);
            stored.value.store(check.value, Relaxed);
        }
        self.count += 1;
    }

    /// Gives the entry back: as that of `stack`, or without one as unused.
    pub fn finish(self, tag: Tag, epoch: usize, stack: Option<Stack>) {
        let Writer { entry, count } = self;
        match stack.filter(|_| count <= entry.capacity.load(Relaxed) as usize) {
            Some(stack) => {
                entry.epoch.store(epoch, Relaxed);
                entry.owner.store(tag.owner, Relaxed);
                entry.hook_and_size.store(tag.hook_and_size, Relaxed);
                entry.stack.store(stack.id, Relaxed);
                entry.ending.store(stack.ending, Relaxed);
                entry.check_count.store(count as u32, Relaxed);
            }
            None => entry.epoch.store(epoch.wrapping_sub(1), Relaxed),
        }
        entry.version.store(entry.version.load(Relaxed).wrapping_add(1), Release);
    }
}

/// The way to overwrite in a full set, if it is time for that. The ways take turns.
fn victim(set: &CacheSet) -> Option<&AtomicU64> {
    let counter = &Entry::at(&set[0])?.misses;
    let misses = counter.load(Relaxed).wrapping_add(1);
    counter.store(misses, Relaxed);
    misses.is_multiple_of(MISSES_PER_EVICTION).then(|| &set[misses / MISSES_PER_EVICTION % CACHE_WAYS])
}
