//! What the two engines must agree on when they patch the same function.

use std::ops::Range;

use crate::Address;

/// Instructions that a hook has taken out of a function, and that now run elsewhere.
#[derive(Clone, Debug)]
pub struct Detour {
    /// The bytes that no longer run in place.
    pub displaced: Range<Address>,
    /// Each displaced instruction's old address, and where its copy starts.
    pub moved: Vec<(Address, Address)>,
}
