//! Watching processes on Linux.
