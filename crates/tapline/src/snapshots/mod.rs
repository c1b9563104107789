//! Results taken while the targets run, on time or on request.

mod recorder;
mod requests;

pub use recorder::Recorder;
pub use requests::{Switchboard, request};
