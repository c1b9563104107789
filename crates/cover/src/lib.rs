//! The coverage engine: line tables become one-shot probes, and probes that fired become coverage.
//!
//! | Stage | Module |
//! |---|---|
//! | Which modules, sources and lines count | `select`, `sources` |
//! | A function's bytes to its control flow | `flow` |
//! | Control flow to probes and patches, once for each binary | `plan` |
//! | Arming, traps and restoring, in each process | `image` |
//! | What has been seen, to the result | `record`, `tally`, `headings` |
#![forbid(unsafe_code)]

mod catalog;
mod engine;
mod explain;
mod flow;
mod headings;
mod image;
mod plan;
mod record;
mod select;
mod settings;
mod sources;
mod tally;

pub use engine::Engine;
pub use select::{AddedLines, Filter, LinePattern, Pattern, SettingError};
pub use settings::{AllocatorNamer, Settings};
