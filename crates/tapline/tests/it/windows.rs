//! Watching processes on Windows.
