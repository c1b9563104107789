//! What makes up for Wine's differences. Windows itself needs none of it.

mod patches;
mod stacks;

pub use patches::Patches;
pub use stacks::unused_stacks;
