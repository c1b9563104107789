//! Reading results in any format that tapline knows, and writing exports to their destinations.

mod load;
mod output;
#[cfg(test)]
mod tests;

pub use load::{load, load_all, load_each};
pub use output::Output;
