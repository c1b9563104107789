//! What the preprocessor's directives say, as far as that can be known without running it.

use std::ops::RangeInclusive;

use crate::system::{all, any};
use crate::{Import, System};

#[derive(Default)]
pub struct Directives {
    /// The lines of each arm of an `#if` that may not have been compiled.
    pub arms: Vec<RangeInclusive<u32>>,
    /// Those of them that are for another system.
    pub foreign_arms: Vec<RangeInclusive<u32>>,
    pub imports: Vec<Import>,
    /// The macros whose names do not give them away.
    pub macros: Vec<String>,
    /// For each OpenMP loop, the index of its first token and how many loops deep it goes.
    pub parallel_loops: Vec<(usize, usize)>,
    /// Whether `#line` gives some of the code to other lines.
    pub renumbers: bool,
    system: Option<System>,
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
    /// Whether it or an earlier arm of its `#if` is compiled.
    is_settled: Option<bool>,
    /// How deep in brackets its `#if` is.
    depth: i32,
    is_guard: bool,
    // These two also hold for all arms inside.
    is_never_compiled: bool,
    repeats_brackets: bool,
}

impl Directives {
    pub fn new(system: Option<System>) -> Directives {
        Directives { system, ..Directives::default() }
    }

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
            ["ifndef", name] | ["if", "!", "defined", name] | ["if", "!", "defined", "(", name, ")"] => {
                self.guard_name = (tokens == 0 && self.open.is_empty()).then(|| name.into());
                self.begin(words, line, depth, None);
            }
            ["if" | "ifdef" | "ifndef", ..] => self.begin(words, line, depth, None),
            ["else" | "elif" | "elifdef" | "elifndef", ..] => {
                let Some(arm) = self.open.pop() else { return };
                self.end(&arm, line);
                self.begin(words, line, depth, Some(arm));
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

    /// `earlier` is the arm that this one follows.
    fn begin(&mut self, words: &[&str], first_line: u32, depth: i32, earlier: Option<Arm>) {
        let was_settled = earlier.as_ref().map_or(Some(false), |arm| arm.is_settled);
        let holds = self.holds(words);
        self.open.push(Arm {
            first_line,
            is_compiled: all([was_settled.map(|it| !it), holds]),
            is_settled: any([was_settled, holds]),
            depth,
            is_guard: false,
            is_never_compiled: words == ["if", "0"] || self.is_never_compiled(),
            repeats_brackets: earlier.is_some_and(|arm| arm.repeats_brackets || arm.depth != depth)
                || self.repeats_brackets(),
        });
    }

    /// Whether the directive's own condition does.
    fn holds(&self, words: &[&str]) -> Option<bool> {
        match *words {
            ["else", ..] => Some(true),
            ["if" | "elif", value @ ("0" | "1")] => Some(value == "1"),
            ["if" | "elif", ref condition @ ..] => self.system?.satisfies_if(condition),
            ["ifdef" | "elifdef", name] => self.system?.defines(name),
            ["ifndef" | "elifndef", name] => self.system?.defines(name).map(|it| !it),
            _ => None,
        }
    }

    fn end(&mut self, arm: &Arm, line: u32) {
        self.arms.extend((arm.is_compiled != Some(true)).then_some(arm.first_line..=line));
        self.foreign_arms.extend((arm.is_compiled == Some(false)).then_some(arm.first_line..=line));
    }
}
