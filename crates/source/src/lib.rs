//! What a C, C++ or Rust source says that its machine code cannot: which functions, statements and conditions the
//! programmer wrote.
//!
//! A full parse reads a few megabytes a second, and stumbles over macros that it cannot expand. So a whole file is only
//! split into tokens and brackets, which gives its [`Outline`]. The parser, tree-sitter, gets one function at a time,
//! and only those that are about to be called missed on the word of the source alone.
#![forbid(unsafe_code)]

mod braces;
mod clauses;
mod conditions;
mod directives;
mod lexer;
mod macros;
mod outline;
mod parser;
mod reader;
mod system;
#[cfg(test)]
mod tests;
mod tokens;

pub use macros::Macros;
pub use outline::{Clause, Condition, Function, Import, Outline, Statement, StatementKind};
pub use parser::{Definition, Refusal};
pub use system::System;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    C,
    /// Headers are read as this too.
    #[default]
    Cpp,
    Rust,
}

impl Language {
    /// By the extension.
    pub fn of(path: &str) -> Option<Language> {
        match path.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "c" if path.ends_with('c') => Some(Language::C),
            "c" | "cc" | "cpp" | "cxx" | "c++" | "cppm" | "ixx" | "cu" => Some(Language::Cpp),
            "h" | "hh" | "hpp" | "hxx" | "h++" | "inl" | "ipp" | "tcc" | "tpp" | "txx" | "inc" => Some(Language::Cpp),
            "rs" => Some(Language::Rust),
            _ => None,
        }
    }
}
