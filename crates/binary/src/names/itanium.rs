//! The names of gcc and clang, through `cpp_demangle`.
//!
//! [`Mangled`] rewrites what that crate cannot read, and [`Text`] corrects what it prints.

use std::fmt;
use std::ops::Range;

use cpp_demangle::{DemangleNodeType, DemangleOptions, DemangleWrite, Symbol};

use super::LONGEST_NAME;
use super::mangled::{Mangled, PACK_QUALIFIERS};

/// How many `requires` clauses are tried as the one that ends a name.
const MOST_CLAUSES: usize = 4;

pub fn demangle(name: &str, with_parameters: bool) -> Option<String> {
    (name.len() <= LONGEST_NAME).then_some(())?;
    // The crate takes only ASCII in identifiers. The real ones go back in as they are printed.
    let ascii = String::from_iter(name.bytes().map(|byte| if byte.is_ascii() { char::from(byte) } else { '$' }));
    let repaired = Some(Mangled::new(&ascii)).filter(Mangled::is_affordable)?.repaired();
    let print = |mangled: &str| Text { name, ascii: &ascii, ..Text::default() }.print(mangled, with_parameters);
    let text = (repaired.with_gcc_scopes().and_then(|name| print(name.as_str())))
        .or_else(|| print(repaired.as_str()))
        .or_else(|| repaired.without_last_clause().take(MOST_CLAUSES).find_map(|name| print(name.as_str())))
        .or_else(|| (repaired.as_str() != ascii).then(|| print(&ascii))?)?;

    let mut text = text.as_str();
    if !with_parameters {
        // The crate prints these qualifiers of `this` even where it prints no parameters.
        let is_local = name.starts_with("_ZZ");
        for qualifier in [" &&", " &"].iter().chain(is_local.then_some(&" const")) {
            text = text.strip_suffix(qualifier).unwrap_or(text);
        }
    }
    Some(with_literal_suffixes(text.replace("[abi:cxx11]", "")))
}

/// Turns `(unsigned long)4` into `4ul`, as c++filt, gdb and valgrind have it.
fn with_literal_suffixes(mut text: String) -> String {
    const CASTS: [(&str, &str); 5] = [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ];
    for (cast, suffix) in CASTS {
        let mut parts = text.split(cast);
        let first = parts.next().unwrap_or_default().to_owned();
        text = parts.fold(first, |text, part| {
            let (number, rest) =
                part.split_at(part.find(|c: char| c != '-' && !c.is_ascii_digit()).unwrap_or(part.len()));
            if number.is_empty() { text + cast + rest } else { text + number + suffix + rest }
        });
    }
    text
}

/// Takes the crate's output, which comes a word or a sign at a time.
#[derive(Default)]
struct Text<'a> {
    /// The mangled name, and the same with `$` for each byte that is not ASCII.
    name: &'a str,
    ascii: &'a str,
    text: String,
    /// Each node that is being printed, and where it starts.
    nodes: Vec<(DemangleNodeType, usize)>,
    /// What the last template parameter stood for, which may be a pack.
    parameter: Range<usize>,
    /// For each cast whose type is being printed, whether it stands for `::`.
    casts: Vec<bool>,
    /// For each such cast whose `)` is still to be dropped, how many nodes are around it.
    scopes: Vec<usize>,
}

impl Text<'_> {
    fn print(mut self, mangled: &str, with_parameters: bool) -> Option<String> {
        let options = DemangleOptions::new().no_return_type();
        let options = if with_parameters { options } else { options.no_params() };
        Symbol::new(mangled).ok()?.structured_demangle(&mut self, &options).ok()?;
        Some(self.text)
    }

    /// Gives a qualifier to each type of the pack that was just printed.
    fn qualify_pack(&mut self, qualifier: &str) {
        self.text.truncate(self.text.strip_suffix(' ').unwrap_or(&self.text).len());
        if self.parameter.end != self.text.len() || !self.text.is_char_boundary(self.parameter.start) {
            return self.text.push_str(qualifier);
        }
        let pack = self.text.split_off(self.parameter.start);
        let mut depth = 0;
        let types = pack.split_inclusive(|c| {
            depth += i32::from("<(".contains(c)) - i32::from(">)".contains(c));
            depth == 0 && c == ','
        });
        for item in types {
            let (item, comma) = item.strip_suffix(',').map_or((item, ""), |item| (item, ","));
            // References to references collapse, and ignore `const`.
            let is_reference = item.ends_with('&') || (item.ends_with([']', ')']) && item.contains("(&)"));
            let item = if qualifier == "&" && item.ends_with("&&") { &item[..item.len() - 1] } else { item };
            self.text.extend([item, if is_reference { "" } else { qualifier }, comma]);
        }
        self.parameter.end = self.text.len();
    }
}

impl DemangleWrite for Text<'_> {
    fn push_demangle_node(&mut self, node: DemangleNodeType) {
        self.nodes.push((node, self.text.len()));
    }

    fn pop_demangle_node(&mut self) {
        if let Some((DemangleNodeType::TemplateParam, start)) = self.nodes.pop() {
            self.parameter = start.min(self.text.len())..self.text.len();
        }
    }

    fn write_string(&mut self, word: &str) -> fmt::Result {
        match word {
            _ if self.text.len() > LONGEST_NAME => return Err(fmt::Error),
            _ if let Some((.., qualifier)) = PACK_QUALIFIERS.iter().find(|(_, mark, _)| *mark == word) => {
                self.qualify_pack(qualifier);
            }
            // An empty pack prints nothing between its commas.
            ", " if self.text.ends_with(['<', '(']) || self.text.ends_with(", ") => {}
            ">" | ")" if let Some(list) = self.text.trim_end().strip_suffix(',') => {
                let gap = if word == ">" && list.ends_with('>') { " " } else { "" };
                self.text.truncate(list.len());
                self.text.extend([gap, word]);
            }
            "std::nullptr_t" => self.text.push_str("decltype(nullptr)"),
            "dynamic_cast<" => self.casts.push(true),
            ">(" if self.casts.pop() == Some(true) => {
                self.text.push_str("::");
                self.scopes.push(self.nodes.len());
            }
            ")" if self.scopes.pop_if(|depth| *depth == self.nodes.len()).is_some() => {}
            _ => {
                self.casts.extend(word.ends_with("_cast<").then_some(false));
                let at = word.contains('$').then(|| self.ascii.find(word)).flatten();
                self.text.push_str(at.and_then(|at| self.name.get(at..at + word.len())).unwrap_or(word));
            }
        }
        Ok(())
    }
}
