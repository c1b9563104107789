//! Unwind tables, which tapline writes, and the stacks that the agent finds with them.

/// Slots are never reused, so a stack names its modules even after they have been unloaded.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ModuleSlot<W = u64> {
    pub start: W,
    /// Zero while the module is not loaded.
    pub size: W,
    pub rows: W,
    pub row_count: W,
    /// A hash of the build id.
    pub identity: W,
}

/// How to find the caller of the code from `start` to the next row. The CFA is the caller's stack pointer.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub start: u32,
    pub offset: i32,
    /// Where the caller's frame pointer is saved, from the CFA, or zero.
    pub saved_fp: i16,
    pub rule: u16,
}

pub mod rule {
    /// Try the frame pointer.
    pub const UNKNOWN: u16 = 0;
    pub const OUTERMOST: u16 = 1;
    pub const FROM_SP: u16 = 2;
    pub const FROM_FP: u16 = 3;
    /// The CFA is stored at `offset` from the frame pointer.
    pub const THROUGH_FP: u16 = 4;
    pub const SIGNAL: u16 = 5;
}

/// What blocks must share, besides their frames, to share a [`Stack`].
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StackKey {
    pub owner: u64,
    pub generation: u64,
    pub hook: u32,
    /// The upper half of the size.
    pub size_high: u32,
}

/// Never changes once published. Its [`Check`]s follow it, and then its [`StackFrame`]s.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Stack {
    pub key: StackKey,
    pub next: u64,
    pub hash: u64,
    pub id: u32,
    /// How many bytes of the thread's stack the checks reach over.
    pub span: u32,
    pub check_count: u16,
    pub frame_count: u16,
    pub ending: u32,
}

/// The `span` of a stack that cannot be recognized without a walk.
pub const UNCHECKABLE: u32 = u32::MAX;

/// Why a walk stopped.
pub mod ending {
    pub const COMPLETE: u32 = 0;
    pub const TRUNCATED: u32 = 1;
    /// The call came from inside another hooked call, which owns the memory.
    pub const NESTED: u32 = 2;
    /// The call came from inside a user's pool.
    pub const POOLED: u32 = 3;
}

/// A word that the walk read. If all of them are in place again, a new walk would find the same frames.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Check {
    /// From the hook's frame pointer.
    pub offset: u32,
    /// All ones if `value` also counts from there.
    pub relative: i32,
    pub value: u64,
}

/// A return address: in a module slot, or bare if it is in none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct StackFrame(pub u64);

impl StackFrame {
    pub fn in_module(slot: usize, offset: u32) -> StackFrame {
        StackFrame((slot as u64 + 1) << 48 | u64::from(offset))
    }

    pub fn bare(address: u64) -> StackFrame {
        StackFrame(address & ((1 << 48) - 1))
    }

    /// The slot and the offset in its module.
    pub fn module(self) -> Option<(usize, u32)> {
        ((self.0 >> 48) as usize).checked_sub(1).map(|slot| (slot, self.0 as u32))
    }
}
