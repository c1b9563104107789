//! What the preprocessor's directives say, as far as that can be known without running it.

use std::ops::RangeInclusive;

use crate::Import;

#[derive(Default)]
pub struct Directives {
    /// The lines of each arm of an `#if` that may not have been compiled.
    pub arms: Vec<RangeInclusive<u32>>,
    pub imports: Vec<Import>,
    /// The macros whose names do not give them away.
    pub macros: Vec<String>,
    /// For each OpenMP loop, the index of its first token and how many loops deep it goes.
    pub parallel_loops: Vec<(usize, usize)>,
    /// Whether `#line` gives some of the code to other lines.
    pub renumbers: bool,
    open: Vec<Arm>,
    /// What may be the include guard: its lines, and how many tokens came before its end.
    guard: Option<(RangeInclusive<u32>, usize)>,
    /// The name that the previous directive found undefined, at the top of the file.
    guard_name: Option<String>,
}

struct Arm {
    first_line: u32,
    /// `None` if that depends on the build.
    is_compiled: Option<bool>,
    /// How deep in brackets its `#if` is.
    depth: i32,
    is_guard: bool,
    // These two also hold for all arms inside.
    is_never_compiled: bool,
    repeats_brackets: bool,
}

impl Directives {
    pub fn is_never_compiled(&self) -> bool {
        self.open.last().is_some_and(|arm| arm.is_never_compiled)
    }

    /// Whether an earlier arm has already opened or closed the brackets that this one will, as when both hold an
    /// `if (...) {`.
    pub fn repeats_brackets(&self) -> bool {
        self.open.last().is_some_and(|arm| arm.repeats_brackets)
    }

    /// `tokens` came before the directive, and left `depth` brackets open.
    pub fn add(&mut self, words: &[&str], line: u32, tokens: usize, depth: i32) {
        let guard_name = self.guard_name.take();
        match *words {
            ["if", value @ ("0" | "1")] => self.begin(line, Some(value == "1"), depth, false),
            ["ifndef", name] | ["if", "!", "defined", name] | ["if", "!", "defined", "(", name, ")"] => {
                self.guard_name = (tokens == 0 && self.open.is_empty()).then(|| name.into());
                self.begin(line, None, depth, false);
            }
            ["if" | "ifdef" | "ifndef", ..] => self.begin(line, None, depth, false),
            [word @ ("else" | "elif" | "elifdef" | "elifndef"), ..] => {
                let Some(arm) = self.open.pop() else { return };
                self.end(&arm, line);
                let is_certain = word == "else" && arm.is_compiled == Some(false);
                self.begin(line, is_certain.then_some(true), depth, arm.repeats_brackets || arm.depth != depth);
            }
            ["endif", ..] => match self.open.pop() {
                Some(arm) if arm.is_guard => {
                    self.arms.extend(self.guard.replace((arm.first_line..=line, tokens)).map(|earlier| earlier.0));
                }
                Some(arm) => self.end(&arm, line),
                None => {}
            },
            ["define", name, ..] => {
                if let Some(arm) = self.open.last_mut().filter(|_| guard_name.as_deref() == Some(name)) {
                    arm.is_guard = true;
                }
                self.macros.extend(name.contains(char::is_lowercase).then(|| name.into()));
            }
            ["include", name] if name.starts_with('"') => {
                self.imports.push(Import::Header { line, name: name.trim_matches('"').into() });
            }
            ["pragma", "omp", ref clauses @ ..] => {
                if clauses.iter().any(|word| matches!(*word, "for" | "simd" | "taskloop" | "distribute" | "loop")) {
                    let collapse = clauses.windows(3).find(|words| words[0] == "collapse");
                    self.parallel_loops.push((tokens, collapse.and_then(|words| words[2].parse().ok()).unwrap_or(1)));
                }
            }
            [word, ..] => self.renumbers |= word == "line" || word.starts_with(|c: char| c.is_ascii_digit()),
            [] => {}
        }
    }

    pub fn finish(&mut self, last_line: u32, tokens: usize) {
        while let Some(arm) = self.open.pop() {
            self.end(&arm, last_line);
        }
        self.arms.extend(self.guard.take().filter(|guard| guard.1 < tokens).map(|guard| guard.0));
    }

    fn begin(&mut self, first_line: u32, is_compiled: Option<bool>, depth: i32, repeats_brackets: bool) {
        self.open.push(Arm {
            first_line,
            is_compiled,
            depth,
            is_guard: false,
            is_never_compiled: is_compiled == Some(false) || self.is_never_compiled(),
            repeats_brackets: repeats_brackets || self.repeats_brackets(),
        });
    }

    fn end(&mut self, arm: &Arm, line: u32) {
        self.arms.extend((arm.is_compiled != Some(true)).then_some(arm.first_line..=line));
    }
}
