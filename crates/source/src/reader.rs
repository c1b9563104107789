//! Walks the tokens once, and cuts them into statements and functions.

use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use crate::braces::{self, Brace};
use crate::clauses::{self, Part};
use crate::conditions::Finder;
use crate::directives::Directives;
use crate::lexer::Kind;
use crate::outline::{Guard, Line};
use crate::tokens::Tokens;
use crate::{Clause, Function, Import, Language, Outline, Statement, StatementKind, System};

/// How far back the purpose of a brace is looked for, so that a list of a million values stays linear.
const LONGEST_HEAD: usize = 1000;

struct Reader<'a> {
    tokens: &'a Tokens<'a>,
    outline: Outline,
    system: Option<System>,
    /// One for each statement.
    parts: Vec<Part>,
    /// The names of the namespaces and types that are open.
    scopes: Vec<&'a str>,
    parallel_loops: &'a [(usize, usize)],
    /// How many of the next `for` loops belong to an OpenMP directive.
    loops_to_collapse: usize,
}

/// What surrounds a statement.
#[derive(Clone)]
struct Context {
    block: RangeInclusive<u32>,
    function: Option<usize>,
    /// Whether statements run here, rather than declare the members of a scope.
    is_body: bool,
    is_in_macro: bool,
}

/// The outline still lacks its clauses, for which the parts are.
pub fn read(text: &str, language: Language, system: Option<System>) -> Option<(Outline, Vec<Part>)> {
    let mut directives = Directives::new(system);
    let tokens = Tokens::new(text, language, &mut directives);
    let Directives { arms, foreign_arms, imports, macros, parallel_loops, renumbers: false, .. } = directives else {
        return None;
    };
    let last_line = memchr::memchr_iter(b'\n', text.as_bytes()).count() as u32 + 1;
    let mut lines = vec![Line::default(); last_line as usize + 1];
    tokens.list.iter().for_each(|token| lines[token.line as usize].has_tokens = true);
    let outline = Outline {
        language,
        arms,
        foreign_arms,
        imports,
        macros,
        lines,
        is_balanced: tokens.is_balanced,
        ..Outline::default()
    };
    let (parts, scopes) = Default::default();
    let mut reader = Reader {
        tokens: &tokens,
        outline,
        system,
        parts,
        scopes,
        parallel_loops: &parallel_loops,
        loops_to_collapse: 0,
    };
    reader.block(
        0..tokens.list.len(),
        &Context { block: 1..=last_line, function: None, is_body: false, is_in_macro: false },
    );
    Some((reader.outline, reader.parts))
}

impl<'a> Reader<'a> {
    fn is_rust(&self) -> bool {
        self.tokens.language == Language::Rust
    }

    fn block(&mut self, range: Range<usize>, context: &Context) {
        let tokens = self.tokens;
        let (mut at, mut is_governed, mut open_loops) = (range.start, false, 0);
        // The line of the latest `if`, and the same if the next statement is an arm of it.
        let (mut last_if, mut guard) = (None, None);
        while at < range.end {
            let attributes = self.attributes(at..range.end);
            let start = attributes.end;
            if start == range.end {
                break;
            }
            let index = self.outline.statements.len();
            at = self.statement(start..range.end, context);
            let lines = tokens.line(start)..=tokens.line(at - 1);
            if self.is_rust() {
                self.rust_item(attributes, at, context);
            } else if is_governed {
                self.outline.statements[index].block = lines.clone();
            }
            if let Some(condition) = guard.take().filter(|_| !matches!(tokens.kind(start), Kind::If | Kind::Let)) {
                self.outline.guards.push(Guard { condition, lines });
            }
            last_if = if tokens.kind(start) == Kind::If { Some(tokens.line(start)) } else { last_if };
            guard = match tokens.kind(start) {
                Kind::If if !self.is_rust() => last_if,
                Kind::Else => last_if,
                _ => None,
            };
            open_loops += usize::from(tokens.kind(start) == Kind::Do && !self.is_rust());
            if open_loops > 0 && tokens.kind(start) == Kind::While && tokens.kind(at) == Kind::Semicolon {
                open_loops -= 1;
                let ends = (tokens.line(start - 1), tokens.line(start));
                self.outline
                    .loop_ends
                    .extend((ends.0 < ends.1 && self.parts[index].clause.conditions > 0).then_some(ends));
            }
            is_governed = matches!(tokens.kind(start), Kind::If | Kind::Else | Kind::While | Kind::For | Kind::Do);
        }
    }

    /// The Rust attributes at the start of `range`.
    fn attributes(&self, range: Range<usize>) -> Range<usize> {
        let (tokens, mut at) = (self.tokens, range.start);
        while tokens.kind(at) == Kind::Hash {
            let open = at + 1 + usize::from(tokens.kind(at + 1) == Kind::Not);
            if tokens.kind(open) != Kind::OpenBracket {
                break;
            }
            at = tokens.after(open);
        }
        range.start..at.min(range.end)
    }

    /// Notes what the attributes say of the item that follows them up to `end`, and whether it is a `mod name;`.
    fn rust_item(&mut self, attributes: Range<usize>, end: usize, context: &Context) {
        let tokens = self.tokens;
        let mut path = None;
        for open in tokens.outermost(attributes.clone()).filter(|&at| tokens.kind(at) == Kind::OpenBracket) {
            let name = tokens.inside(open).take_while(|&at| matches!(tokens.kind(at), Kind::Name | Kind::Scope)).last();
            let is_inner = tokens.kind_before(open) == Kind::Not;
            let lines = if is_inner { context.block.clone() } else { tokens.line(open)..=tokens.line(end - 1) };
            match name.map(|name| tokens.word(name)) {
                Some("cfg") => {
                    let words = Vec::from_iter(tokens.inside(open).map(|at| tokens.word(at)));
                    let holds = match words[..] {
                        [_, "(", ref condition @ .., ")"] => self.system.and_then(|it| it.satisfies_cfg(condition)),
                        _ => None,
                    };
                    self.outline.foreign_arms.extend((holds == Some(false)).then(|| lines.clone()));
                    self.outline.arms.extend((holds != Some(true)).then_some(lines));
                }
                Some("test" | "bench" | "rstest" | "test_case" | "proc_macro" | "proc_macro_derive") => {
                    self.outline.arms.push(lines);
                }
                Some("path") => path = Some(tokens.word(open + 3).trim_matches('"').to_owned()),
                _ => {}
            }
        }
        if end >= attributes.end + 3 && tokens.kind(end - 3) == Kind::Namespace && !context.is_in_macro {
            let folders = self.scopes.iter().map(|&scope| scope.to_owned()).collect();
            let (line, name) = (tokens.line(end - 2), tokens.word(end - 2).to_owned());
            self.outline.imports.extend((tokens.kind(end - 1) == Kind::Semicolon).then_some(Import::Module {
                line,
                folders,
                name,
                path,
            }));
        }
    }

    /// Reads the statement at the start of `range`, and returns where the next one starts.
    fn statement(&mut self, range: Range<usize>, context: &Context) -> usize {
        let (tokens, start, index) = (self.tokens, range.start, self.outline.statements.len());
        let (line, block) = (tokens.line(start), context.block.clone());
        self.outline.statements.push(Statement { line, kind: StatementKind::Inert, block, bytes: 0..0, clause: 0 });
        self.parts.push(Part { clause: Clause::default(), leader: index as u32 });
        if matches!(tokens.kind(start), Kind::Else | Kind::Catch)
            && tokens.kind_before(start) == Kind::CloseBrace
            && tokens.line(start - 1) == line
        {
            let starts_line = start < 2 || tokens.line(start - 2) < line;
            self.outline.lines[line as usize].starts_with_brace |= starts_line;
        }

        let (short_end, is_label) = self.short_statement(range.clone(), context);
        let mut clause = Clause { is_parallel_loop: self.is_parallel_loop(start), ..Clause::default() };
        let (mut at, mut open, mut blocks) = (start, Vec::new(), Vec::new());
        let (mut has_effect, mut has_tests, mut declared) = (false, false, None);
        while at < short_end.unwrap_or(range.end) {
            let token = tokens.list[at];
            if token.kind == Kind::OpenBrace {
                let head = open.last().map_or(start, |bracket| bracket + 1).max(at.saturating_sub(LONGEST_HEAD))..at;
                let is_in_macro = context.is_in_macro || open.iter().chain([&at]).any(|&at| self.follows_macro(at));
                if let Some(kind) = self.brace(head, !open.is_empty(), &Context { is_in_macro, ..context.clone() }) {
                    declared = declared.or(Some(kind).filter(|&kind| kind != StatementKind::Inert));
                    if self.is_rust() && has_tests && kind == StatementKind::Inert {
                        let lines = token.line..=tokens.line(tokens.partner(at));
                        self.outline.guards.push(Guard { condition: line, lines });
                    }
                    blocks.push(at);
                    at = tokens.after(at);
                    if open.is_empty() && (declared.is_some() || !self.continues(at)) {
                        break;
                    }
                    continue;
                }
            }
            self.claim(token.line, index as u32);
            // Only one of the arms of an `#if` inside a statement was compiled.
            clause.may_have_fewer |= token.follows_directive && at > start;
            at += 1;
            match token.kind {
                Kind::OpenParen | Kind::OpenBracket | Kind::OpenBrace => {
                    let is_call = context.is_body && tokens.kind_before(at - 1) != Kind::Unevaluated;
                    has_effect |= token.kind == Kind::OpenBrace || token.kind == Kind::OpenParen && is_call;
                    open.push(at - 1);
                }
                Kind::CloseParen | Kind::CloseBracket | Kind::CloseBrace => _ = open.pop(),
                Kind::Semicolon if open.is_empty() => break,
                // It ends an arm of a `match`, or a field.
                Kind::Comma if open.is_empty() && self.is_rust() && context.is_body && !self.is_item(start) => break,
                // A default argument, or the `= 0` of a pure function.
                Kind::Assign
                    if !context.is_body && (!open.is_empty() || !tokens.kind_before(at - 1).ends_declarator()) => {}
                Kind::Assign | Kind::Effect | Kind::Action => has_effect = true,
                Kind::Delete => (has_effect, clause.deletes) = (context.is_body, true),
                Kind::Constant | Kind::Template | Kind::Operator | Kind::Unevaluated => clause.may_have_fewer = true,
                Kind::If | Kind::Else | Kind::While | Kind::For | Kind::Switch => has_tests = true,
                Kind::Question | Kind::And | Kind::Or | Kind::FatArrow => has_tests = true,
                _ => {}
            }
        }
        if has_tests {
            let found = &mut self.outline.conditions;
            Finder { tokens, blocks: &blocks, clause: &mut clause, found }.statement(start..at);
        }
        clause.may_have_fewer |= declared.is_some();
        self.parts[index].clause = clause;
        let own_end = if blocks.last().is_some_and(|&brace| tokens.after(brace) == at) {
            blocks[blocks.len() - 1] + 1
        } else {
            at
        };
        let bytes = tokens.bytes(start..own_end);
        let kind = match tokens.kind(start) {
            _ if is_label => StatementKind::Label,
            _ if let Some(kind) = declared => kind,
            _ if tokens.kind_before(at - 1) == Kind::Default => StatementKind::Defaulted,
            Kind::CoReturn => StatementKind::CoReturn,
            Kind::Return | Kind::Jump => StatementKind::Jump,
            Kind::Else | Kind::Do | Kind::Try | Kind::Type | Kind::Constant | Kind::Extern => StatementKind::Inert,
            Kind::If if tokens.kind(start + 1) == Kind::Constant => StatementKind::Inert,
            _ if own_end == start + 1 && !blocks.is_empty() => StatementKind::Inert,
            // In Rust a bare name is the value of its block.
            _ if has_effect || self.is_rust() && context.is_body && tokens.kind(start) != Kind::Let => {
                StatementKind::Plain
            }
            _ => StatementKind::Inert,
        };
        let statement = &mut self.outline.statements[index];
        (statement.kind, statement.bytes) = (kind, bytes.start as u32..bytes.end as u32);
        at
    }

    /// The end of a statement that has no semicolon, such as the head of a loop, and whether it is a label.
    fn short_statement(&self, range: Range<usize>, context: &Context) -> (Option<usize>, bool) {
        let (tokens, start) = (self.tokens, range.start);
        let find = |kind: Kind| tokens.outermost(range.clone()).take(LONGEST_HEAD).find(|&at| tokens.kind(at) == kind);
        match tokens.kind(start) {
            Kind::Else => (Some(start + 1), false),
            _ if self.is_rust() => (None, false),
            Kind::Do | Kind::Try => (Some(start + 1), false),
            Kind::If | Kind::While | Kind::For | Kind::Switch | Kind::Catch => {
                (find(Kind::OpenParen).filter(|&paren| paren <= start + 2).map(|paren| tokens.after(paren)), false)
            }
            Kind::Case | Kind::Access => (find(Kind::Colon).map(|colon| colon + 1), true),
            Kind::Default | Kind::Name | Kind::Capitals if tokens.kind(start + 1) == Kind::Colon => {
                (Some(start + 2), true)
            }
            // A macro that brings its own semicolon.
            Kind::Capitals if context.is_body && tokens.kind(start + 1) == Kind::OpenParen => {
                let end = tokens.after(start + 1);
                let is_whole = tokens.kind(end).starts_statement() && tokens.line(end) > tokens.line(end - 1);
                (is_whole.then_some(end), false)
            }
            // `Q_OBJECT public:`
            Kind::Capitals if tokens.kind(start + 1) == Kind::Access => (Some(start + 1), false),
            _ => (None, false),
        }
    }

    /// Reads the braces that follow `head`, unless they are part of an expression. Tells what kind of declaration they end.
    fn brace(&mut self, head: Range<usize>, is_nested: bool, context: &Context) -> Option<StatementKind> {
        let (tokens, brace) = (self.tokens, head.end);
        let purpose = match self.is_rust() {
            true => braces::in_rust(tokens, head.clone()),
            false => braces::in_c(tokens, head.clone(), is_nested, context.is_body),
        };
        let block = tokens.line(brace)..=tokens.line(tokens.partner(brace));
        let (mut inner, depth) = (Context { block, is_body: true, ..context.clone() }, self.scopes.len());
        match purpose {
            Brace::Values => return None,
            Brace::Block => {}
            Brace::Scope(name) => {
                inner.is_body = false;
                self.scopes.extend(name.map(|name| tokens.word(name)));
            }
            Brace::Anonymous(first) => inner.function = Some(self.function(first..brace, None, &inner)),
            Brace::Function(name) => {
                inner.function = Some(self.function(head.clone(), Some(name), &inner));
                // The body of an `async fn` is compiled apart from it, and only if something awaits it.
                if (head.start..name).any(|at| tokens.kind(at) == Kind::Capture) {
                    inner.function = Some(self.function(brace..brace, None, &inner));
                }
            }
        }
        self.block(tokens.inside(brace), &inner);
        self.scopes.truncate(depth);
        Some(match purpose {
            Brace::Scope(_) => StatementKind::Scope,
            Brace::Function(_) => StatementKind::Head,
            _ => StatementKind::Inert,
        })
    }

    fn function(&mut self, head: Range<usize>, name: Option<usize>, context: &Context) -> usize {
        let (tokens, brace) = (self.tokens, head.end);
        // `TEST(Suite, Name) {` has no return type, and is no constructor.
        let is_macro = name.is_some_and(|name| {
            let has_type = name > head.start && tokens.kind_before(name) != Kind::CloseParen;
            tokens.kind(name) == Kind::Capitals && !has_type && self.scopes.last() != Some(&tokens.word(name))
        });
        self.outline.functions.push(Function {
            name_line: tokens.line(name.unwrap_or(head.start)),
            lines: tokens.line(head.start)..=*context.block.end(),
            body_line: tokens.line(brace),
            parent: context.function,
            is_anonymous: name.is_none(),
            is_in_macro: context.is_in_macro || is_macro,
            scope: self.scopes.iter().flat_map(|&scope| [scope, "::"]).collect(),
            bytes: tokens.bytes(head.start..tokens.after(brace)),
            body_start: tokens.list[brace].start as usize,
            definition: OnceLock::new(),
        });
        self.outline.functions.len() - 1
    }

    /// Whether the token after a block shows that the block was inside an expression.
    fn continues(&self, at: usize) -> bool {
        matches!(self.tokens.kind(at), Kind::Semicolon | Kind::Dot | Kind::Question | Kind::Comma)
    }

    /// Whether the bracket holds the arguments of a macro.
    fn follows_macro(&self, bracket: usize) -> bool {
        let (tokens, name) = (self.tokens, bracket.wrapping_sub(1));
        match self.is_rust() {
            true => {
                tokens.kind(name) == Kind::Not && tokens.kind_before(name).is_name()
                    || tokens.word(name.wrapping_sub(2)) == "macro_rules"
            }
            false => {
                tokens.kind(bracket) == Kind::OpenParen
                    && (tokens.kind(name) == Kind::Capitals || tokens.word(name) == "assert")
            }
        }
    }

    /// Whether a Rust statement is one whose generics or closure parameters may hold a comma.
    fn is_item(&self, start: usize) -> bool {
        use Kind::*;
        matches!(
            self.tokens.kind(start),
            Let | Fn | Class | Type | Constant | Access | Capture | Bar | If | While | For | Switch
        )
    }

    fn is_parallel_loop(&mut self, start: usize) -> bool {
        if let Ok(index) = self.parallel_loops.binary_search_by_key(&start, |found| found.0) {
            self.loops_to_collapse = self.parallel_loops[index].1;
        }
        let is_parallel = self.loops_to_collapse > 0 && self.tokens.kind(start) == Kind::For;
        self.loops_to_collapse -= usize::from(is_parallel);
        is_parallel
    }

    /// Gives the line to the statement, and joins that with any other on the line.
    fn claim(&mut self, line: u32, statement: u32) {
        let earlier = std::mem::replace(&mut self.outline.lines[line as usize].clause, statement + 1);
        if earlier != 0 && earlier != statement + 1 {
            let [a, b] = [earlier - 1, statement].map(|statement| clauses::first_of(&mut self.parts, statement));
            self.parts[a.max(b) as usize].leader = a.min(b);
        }
    }
}
