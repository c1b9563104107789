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

/// What blocks must share, besides their frames and the walk's [`ending`], to share a stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StackKey {
    pub owner: u64,
    pub generation: u64,
    pub hook: u32,
    /// The upper half of the size.
    pub size_high: u32,
}

impl StackKey {
    /// The values of the nodes that hold a key, from the root down.
    pub fn to_path(self, ending: u32) -> [u64; 3] {
        [self.generation, u64::from(self.size_high) << 32 | u64::from(self.hook << 2 | ending), self.owner]
    }

    /// Also returns the ending.
    pub fn from_path([generation, packed, owner]: [u64; 3]) -> (StackKey, u32) {
        (StackKey { owner, generation, hook: packed as u32 >> 2, size_high: (packed >> 32) as u32 }, packed as u32 & 3)
    }
}

/// One frame in the tree of callers, which has the outermost frames at its root.
///
/// A leaf is a stack: its id is the stack's, and it holds the innermost frame and names the key. Keys are paths in a
/// second tree of the same nodes. Once a node is published only its links change, each once, from zero to an id.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Node<L = u32> {
    /// A [`StackFrame`], or a part of a key. Zero in the leaf of a stack without frames.
    pub value: u64,
    pub parent: u32,
    /// The first child, or in a leaf the last node of its key.
    pub child: L,
    /// The children of one node form a binary tree, in which the bits of a hash choose the way.
    pub siblings: [L; 2],
}

/// The parent of an outermost frame. Neither root is zero, so that a zeroed node is seen to be damaged.
pub const FRAME_ROOT: u32 = u32::MAX;
/// The parent of a key's first node.
pub const KEY_ROOT: u32 = u32::MAX - 1;
/// Leaves have the ids below this one, which fit in a block's slot.
pub const FIRST_INNER_NODE: u32 = super::MAX_STACK_ID + 1;

/// Why a walk stopped.
pub mod ending {
    pub const COMPLETE: u32 = 0;
    pub const TRUNCATED: u32 = 1;
    /// The call came from inside another hooked call, which owns the memory.
    pub const NESTED: u32 = 2;
    /// The call came from inside a user's pool.
    pub const POOLED: u32 = 3;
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
