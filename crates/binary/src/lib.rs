//! ELF/DWARF and PE/PDB behind one model. Nothing here depends on the system that tapline runs on.

mod binary;
mod library;
mod model;

pub use binary::Binary;
pub use library::{Error, Library, SymbolSearch};
pub use model::*;
