//! Finding and reading debug information.
