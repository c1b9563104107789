//! What is known of a source without parsing it. Lines count from 1.

use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use crate::{Definition, Language, Refusal, System, clauses, reader};

#[derive(Default)]
pub struct Outline {
    pub language: Language,
    /// In the order of their starts, as are the other lists.
    pub functions: Vec<Function>,
    pub statements: Vec<Statement>,
    pub conditions: Vec<Condition>,
    pub clauses: Vec<Clause>,
    pub imports: Vec<Import>,
    /// The macros that it defines, except those in capitals.
    pub macros: Vec<String>,
    /// Whether every bracket has a partner. If not, its functions are a guess.
    pub is_balanced: bool,
    /// The lines under each `#if` or `cfg`.
    pub(crate) arms: Vec<RangeInclusive<u32>>,
    pub(crate) foreign_arms: Vec<RangeInclusive<u32>>,
    pub(crate) guards: Vec<Guard>,
    /// The last line of the body of each `do`, with that of its `while` if that is a later one and tests something.
    pub(crate) loop_ends: Vec<(u32, u32)>,
    pub(crate) lines: Vec<Line>,
}

/// An arm of an `if`.
pub(crate) struct Guard {
    /// The line of the `if`.
    pub condition: u32,
    pub lines: RangeInclusive<u32>,
}

/// Each index is one too large, so that 0 can mean none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Line {
    pub clause: u32,
    /// The innermost.
    pub arm: u32,
    /// The innermost.
    pub function: u32,
    /// The innermost.
    pub guard: u32,
    /// A count, not an index.
    pub statements_before: u32,
    pub starts_with_brace: bool,
    pub has_tokens: bool,
}

/// A function with a body, a lambda or a closure.
pub struct Function {
    pub name_line: u32,
    /// From the start of its declaration to its closing brace.
    pub lines: RangeInclusive<u32>,
    /// The line of its opening brace.
    pub body_line: u32,
    /// The function that it is inside.
    pub parent: Option<usize>,
    pub is_anonymous: bool,
    /// It is a macro's body or among its arguments, and the macro decides what becomes of it.
    pub is_in_macro: bool,
    /// The namespaces and types around it, each followed by `::`.
    pub(crate) scope: String,
    pub(crate) bytes: Range<usize>,
    pub(crate) body_start: usize,
    pub(crate) definition: OnceLock<Result<Definition, Refusal>>,
}

/// The head of an `if` or a loop is a statement, and what it governs is another.
#[derive(Clone, Debug)]
pub struct Statement {
    pub line: u32,
    pub kind: StatementKind,
    /// The lines of the braces around it, or its own if it is all that an `if` or a loop governs.
    pub block: RangeInclusive<u32>,
    pub(crate) bytes: Range<u32>,
    pub(crate) clause: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    /// A declaration, or a keyword such as `else`, of which no code is expected.
    Inert,
    Label,
    /// The declaration of a function, up to its body.
    Head,
    /// The same of a class or a namespace.
    Scope,
    /// `Type() = default;`
    Defaulted,
    Plain,
    CoReturn,
    /// Any other that never leads to the next.
    Jump,
}

impl StatementKind {
    pub fn has_code(self) -> bool {
        self == StatementKind::Plain || self.is_jump()
    }

    pub fn is_jump(self) -> bool {
        matches!(self, StatementKind::CoReturn | StatementKind::Jump)
    }
}

/// An operand of `&&` or `||`, or what an `if`, a loop, a `switch` or a `?` tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    pub line: u32,
    pub ways: u32,
}

/// A statement together with those that share a line with it. Compilers put the jumps of a statement on any of its
/// lines, so this is the smallest unit in which jumps and conditions can be compared.
#[derive(Clone, Debug, Default)]
pub struct Clause {
    pub conditions: u32,
    /// Some of its conditions may be constants, and have no jump.
    pub may_have_fewer: bool,
    /// It has a `switch` or a pattern, which takes any number of jumps.
    pub may_have_more: bool,
    /// It has a condition that only gives a value, for which a compiler needs no jump.
    pub computes: bool,
    /// The head of an OpenMP loop, whose jumps share out the work.
    pub is_parallel_loop: bool,
    pub deletes: bool,
    /// Its statements are among these.
    pub(crate) statements: Range<u32>,
}

/// Another file that is compiled along with this one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Import {
    /// `#include "name"`
    Header { line: u32, name: String },
    /// `mod name;`, inside the inline modules `folders`, and perhaps with a `#[path]`.
    Module { line: u32, folders: Vec<String>, name: String, path: Option<String> },
}

impl Import {
    pub fn line(&self) -> u32 {
        let (Import::Header { line, .. } | Import::Module { line, .. }) = self;
        *line
    }
}

impl Outline {
    /// `None` if `#line` directives make its lines differ from those in debug information.
    pub fn new(text: &str, language: Language, system: Option<System>) -> Option<Outline> {
        let (mut outline, parts) = reader::read(text, language, system)?;
        clauses::join(&mut outline, parts);
        outline.conditions.sort_by_key(|condition| condition.line);
        outline.arms.sort_by_key(|arm| (*arm.start(), u32::MAX - arm.end()));
        paint(&mut outline.lines, outline.arms.iter().cloned(), |line| &mut line.arm);
        paint(&mut outline.lines, outline.functions.iter().map(|it| it.lines.clone()), |line| &mut line.function);
        outline.guards.sort_by_key(|guard| (*guard.lines.start(), u32::MAX - guard.lines.end()));
        paint(&mut outline.lines, outline.guards.iter().map(|it| it.lines.clone()), |line| &mut line.guard);
        let mut count = 0;
        for (line, number) in outline.lines.iter_mut().zip(0..) {
            count += outline.statements[count..].iter().take_while(|statement| statement.line < number).count();
            line.statements_before = count as u32;
        }
        Some(outline)
    }

    fn line(&self, line: u32) -> Line {
        self.lines.get(line as usize).copied().unwrap_or_default()
    }

    /// Its index. `None` if the line has nothing but braces, comments and directives.
    pub fn clause_at(&self, line: u32) -> Option<usize> {
        (self.line(line).clause as usize).checked_sub(1)
    }

    /// The index of the innermost.
    pub fn function_at(&self, line: u32) -> Option<usize> {
        (self.line(line).function as usize).checked_sub(1)
    }

    /// The index of the function that the line names or opens.
    pub fn function_named_at(&self, line: u32) -> Option<usize> {
        let mut outwards = std::iter::successors(self.function_at(line), |&index| self.functions[index].parent);
        outwards.find(|&index| line <= self.functions[index].body_line)
    }

    /// The lines of the clause that `line` is in, up to that one.
    pub fn clause_lines(&self, line: u32) -> impl DoubleEndedIterator<Item = u32> {
        let clause = self.clause_at(line);
        let first = clause.map_or(line, |clause| self.statements[self.clauses[clause].statements.start as usize].line);
        (first..=line).filter(move |&other| self.clause_at(other) == clause)
    }

    /// The lines of the clause that `line` is in, from that one on, as far as no other clause comes between.
    pub fn clause_lines_from(&self, line: u32) -> impl Iterator<Item = u32> {
        (line..).take_while(move |&other| {
            other == line || self.clause_at(other).is_some_and(|it| Some(it) == self.clause_at(line))
        })
    }

    /// Whether a statement that does something is on the line.
    pub fn has_statement_at(&self, line: u32) -> bool {
        self.clause_at(line).is_some_and(|clause| self.statements_of(clause).any(|it| it.kind.has_code()))
    }

    /// Whether the line declares nothing but a function that the compiler is to write.
    pub fn is_defaulted(&self, line: u32) -> bool {
        let is_defaulted = |it: &Statement| it.kind == StatementKind::Defaulted;
        self.function_named_at(line).is_none()
            && self.clause_at(line).is_some_and(|it| self.statements_of(it).any(is_defaulted))
    }

    /// Whether the last statement that starts on the line or before is the last of its block.
    pub fn ends_block(&self, line: u32) -> bool {
        let (before, after) = self.statements.split_at(self.statements_before(line.saturating_add(1)));
        let is_inside =
            |next: &Statement, block: &RangeInclusive<u32>| next.kind.has_code() && next.line < *block.end();
        before.last().is_some_and(|last| {
            !after.iter().take_while(|it| it.line <= *last.block.end()).any(|it| is_inside(it, &last.block))
        })
    }

    /// Whether the line starts a class or a namespace, and no function or statement.
    pub fn opens_class(&self, line: u32) -> bool {
        let is_scope = |it: &Statement| it.kind == StatementKind::Scope;
        let is_alone = self.function_named_at(line).is_none() && !self.has_statement_at(line);
        is_alone && self.clause_at(line).is_some_and(|clause| self.statements_of(clause).any(is_scope))
    }

    /// If the body of a `do` ends on the line, and has no condition there: the line of its `while`. clang may give the
    /// one's number to the code of the other.
    pub fn loop_end_after(&self, line: u32) -> Option<u32> {
        let (_, tail) = self.loop_ends[self.loop_ends.binary_search_by_key(&line, |end| end.0).ok()?];
        self.clause_at(line).is_none_or(|clause| self.clauses[clause].conditions == 0).then_some(tail)
    }

    /// Whether the line has nothing but comments and directives.
    pub fn is_blank(&self, line: u32) -> bool {
        !self.line(line).has_tokens
    }

    /// Whether the line is a bare `} else {`.
    pub fn only_joins_blocks(&self, line: u32) -> bool {
        self.is_between_blocks(line) && !self.has_statement_at(line)
    }

    /// The lines of the innermost `#if` arm or `cfg` item around the line. The line was compiled if any of them was.
    pub fn arm_at(&self, line: u32) -> Option<RangeInclusive<u32>> {
        Some(self.arms[(self.line(line).arm as usize).checked_sub(1)?].clone())
    }

    /// Whether an `#if` or `cfg` is sure to have left the line out.
    pub fn is_for_another_system(&self, line: u32) -> bool {
        self.arm_at(line).is_some() && self.foreign_arms.iter().any(|arm| arm.contains(&line))
    }

    /// The clause of the innermost `if` that decides whether the line runs, unless the line is part of that.
    pub fn guard_of(&self, line: u32) -> Option<usize> {
        let guard = &self.guards[(self.line(line).guard as usize).checked_sub(1)?];
        self.clause_at(guard.condition).filter(|&clause| Some(clause) != self.clause_at(line))
    }

    /// Whether the line is like `} else {` or `} catch (...) {`: it ends one block, and starts another.
    pub fn is_between_blocks(&self, line: u32) -> bool {
        self.line(line).starts_with_brace
    }

    pub fn statements_in(&self, lines: RangeInclusive<u32>) -> &[Statement] {
        let start = self.statements_before(*lines.start());
        &self.statements[start..self.statements_before(lines.end().saturating_add(1)).max(start)]
    }

    fn statements_before(&self, line: u32) -> usize {
        self.lines.get(line as usize).map_or(self.statements.len(), |line| line.statements_before as usize)
    }

    pub fn statements_of(&self, clause: usize) -> impl Iterator<Item = &Statement> {
        let Range { start, end } = self.clauses[clause].statements;
        self.statements[start as usize..end as usize].iter().filter(move |it| it.clause as usize == clause)
    }
}

/// Gives each line the number of the innermost range that holds it. Outer ranges come first.
fn paint(lines: &mut [Line], ranges: impl Iterator<Item = RangeInclusive<u32>>, field: fn(&mut Line) -> &mut u32) {
    let mut ranges = ranges.zip(1..).peekable();
    let mut open = Vec::new();
    for (line, number) in lines.iter_mut().zip(0..) {
        open.extend(std::iter::from_fn(|| ranges.next_if(|(range, _)| *range.start() <= number)));
        while open.pop_if(|(range, _)| *range.end() < number).is_some() {}
        *field(line) = open.last().map_or(0, |(_, index)| *index);
    }
}
