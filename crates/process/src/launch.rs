//! How to start a program.

use std::ffi::OsString;
use std::path::PathBuf;

/// The program inherits tapline's streams, terminal and environment.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Looked up as a shell would.
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub working_dir: Option<PathBuf>,
    pub follow_children: bool,
    /// On Windows, go on after a C++ exception that nothing catches. Its code becomes the exit code.
    pub continue_after_cpp_exception: bool,
}
