//! Finds the conditions in a statement: `if (a && (b || c))` has three, and so has `x = a && (b || c)`.

use std::ops::Range;

use crate::lexer::Kind;
use crate::tokens::Tokens;
use crate::{Clause, Condition, Language};

pub struct Finder<'a> {
    pub tokens: &'a Tokens<'a>,
    /// The opening braces of the blocks inside the statement, whose conditions are not its own.
    pub blocks: &'a [usize],
    pub clause: &'a mut Clause,
    pub found: &'a mut Vec<Condition>,
}

impl Finder<'_> {
    pub fn statement(&mut self, range: Range<usize>) {
        let tokens = self.tokens;
        if tokens.language == Language::Rust {
            return self.expressions(range, false);
        }
        let head = (tokens.kind(range.start + 1) == Kind::OpenParen).then(|| tokens.inside(range.start + 1));
        match (tokens.kind(range.start), head) {
            // These are decided by the compiler.
            (Kind::Case | Kind::Type, _) => {}
            (Kind::If, None) => {}
            (Kind::If | Kind::While, Some(head)) => self.expressions(head, true),
            (Kind::For, Some(head)) => self.for_head(head),
            (Kind::Switch, Some(head)) => {
                self.switch(range.start, head.end + 1);
                self.expressions(head, false);
            }
            _ => self.expressions(range, false),
        }
    }

    fn for_head(&mut self, head: Range<usize>) {
        let tokens = self.tokens;
        let mut semicolons = tokens.outermost(head.clone()).filter(|&at| tokens.kind(at) == Kind::Semicolon);
        if let (Some(first), Some(second)) = (semicolons.next(), semicolons.next()) {
            self.expressions(head.start..first, false);
            self.expressions(first + 1..second, true);
            self.expressions(second + 1..head.end, false);
        } else {
            self.add(head.start - 1, 2);
            self.expressions(head, false);
        }
    }

    /// `body` is the brace that holds the cases.
    fn switch(&mut self, keyword: usize, body: usize) {
        let tokens = self.tokens;
        let inside = if tokens.kind(body) == Kind::OpenBrace { tokens.inside(body) } else { 0..0 };
        let cases = tokens.outermost(inside).filter(|&at| match tokens.kind(at) {
            // Labels in a row are one way.
            Kind::Case => tokens.kind_before(at) != Kind::Colon,
            kind => kind == Kind::FatArrow,
        });
        let default = usize::from(tokens.language != Language::Rust);
        self.add(keyword, (cases.count() + default).max(2) as u32);
        self.is_uncounted();
    }

    /// A list of expressions. With `is_tested`, the last of them is a condition.
    fn expressions(&mut self, range: Range<usize>, is_tested: bool) {
        let (tokens, is_rust) = (self.tokens, self.tokens.language == Language::Rust);
        let (mut start, mut is_in_head) = (range.start, false);
        for at in tokens.outermost(range.clone()) {
            let kind = tokens.kind(at);
            let ends_condition = match kind {
                Kind::Question if is_rust => {
                    self.add(at, 2);
                    self.is_uncounted();
                    continue;
                }
                Kind::Question => true,
                Kind::OpenBrace | Kind::FatArrow if is_rust => is_in_head,
                Kind::If | Kind::While | Kind::For | Kind::Switch | Kind::Else if is_rust => false,
                Kind::Assign | Kind::Colon if is_in_head => continue,
                Kind::Comma | Kind::Semicolon | Kind::Colon | Kind::Assign => false,
                Kind::Return | Kind::CoReturn | Kind::Jump => false,
                _ => continue,
            };
            self.clause.computes |= kind == Kind::Question;
            self.operands(start..at, ends_condition);
            (start, is_in_head) = (tokens.after(at), matches!(kind, Kind::If | Kind::While));
            match kind {
                Kind::OpenBrace => self.nested(at..start),
                Kind::Switch => {
                    let body = tokens.outermost(at..range.end).find(|&at| tokens.kind(at) == Kind::OpenBrace);
                    self.switch(at, body.unwrap_or(at));
                }
                // Not `impl Trait for Type` or `for<'a>`.
                Kind::For if !tokens.kind_before(at).is_name() && tokens.kind(at + 1) != Kind::Less => self.add(at, 2),
                // `let Some(x) = y else { ... }`
                Kind::Else if tokens.kind_before(at) != Kind::CloseBrace => {
                    self.add(at, 2);
                    self.is_uncounted();
                }
                Kind::FatArrow => self.is_uncounted(),
                _ => {}
            }
        }
        self.operands(start..range.end, is_tested);
    }

    /// An expression that may be a chain of `&&` and `||`.
    fn operands(&mut self, range: Range<usize>, mut is_tested: bool) {
        let mut start = range.start;
        for at in self.tokens.outermost(range.clone()) {
            if matches!(self.tokens.kind(at), Kind::And | Kind::Or) && at > start && self.is_logical(at) {
                self.clause.computes |= !is_tested;
                self.tested(start..at);
                (start, is_tested) = (at + 1, true);
            }
        }
        if is_tested { self.tested(start..range.end) } else { self.nested(start..range.end) }
    }

    /// `&&` also makes references, and `||` starts a closure.
    fn is_logical(&self, at: usize) -> bool {
        let tokens = self.tokens;
        let (before, after) = (tokens.kind_before(at), tokens.kind(at + 1));
        if tokens.kind(at) == Kind::And
            && tokens.language == Language::Cpp
            && (before.is_name() || before == Kind::Greater)
        {
            let is_attached =
                |first: usize| tokens.bytes(first..first + 1).end == tokens.list[first + 1].start as usize;
            if after.closes()
                || matches!(after, Kind::Greater | Kind::Comma | Kind::Semicolon)
                || matches!(tokens.word(at - 1), "auto")
                || tokens.word(at + 1) == "..."
                || after.is_name() && is_attached(at - 1) != is_attached(at)
            {
                return false;
            }
        }
        before.ends_operand() || before == Kind::Question
    }

    fn tested(&mut self, range: Range<usize>) {
        let tokens = self.tokens;
        let Some(first) = range.clone().find(|&at| tokens.kind(at) != Kind::Not) else { return };
        if tokens.kind(first) == Kind::OpenParen && tokens.after(first) == range.end {
            return self.expressions(tokens.inside(first), true);
        }
        if tokens.kind(first) == Kind::Let {
            self.is_uncounted();
        }
        if self.is_constant(first..range.end) {
            self.clause.may_have_fewer = true;
            // A name in capitals may yet be a variable.
            self.clause.may_have_more |= range.clone().any(|at| tokens.kind(at).is_name());
        } else {
            self.add(first, 2);
        }
        self.nested(range);
    }

    /// Whether it looks like something that the compiler can work out: `0`, `DEBUG`, `sizeof(long) > kSmall`.
    fn is_constant(&self, range: Range<usize>) -> bool {
        let tokens = self.tokens;
        let mut at = range.start;
        while at < range.end {
            let word = || tokens.word(at);
            match tokens.kind(at) {
                Kind::Unevaluated => at = tokens.after(at + 1) - 1,
                Kind::Name if tokens.kind(at + 1) == Kind::Scope => {}
                // `std::is_same_v<A, B>`, `cfg!(unix)`
                Kind::Name if word().ends_with("_v") && tokens.kind(at + 1) == Kind::Less || word() == "cfg" => break,
                Kind::Name if !matches!(word().as_bytes(), [b'k', b'A'..=b'Z', ..]) => return false,
                Kind::Capitals if tokens.kind(at + 1) == Kind::OpenParen => return false,
                Kind::Arrow | Kind::Dot | Kind::OpenBracket | Kind::Effect | Kind::Assign => return false,
                _ => {}
            }
            at += 1;
        }
        true
    }

    /// Looks into the brackets of an operand.
    fn nested(&mut self, range: Range<usize>) {
        let tokens = self.tokens;
        for at in tokens.outermost(range).filter(|&at| tokens.kind(at).opens()) {
            if tokens.kind_before(at) != Kind::Unevaluated && self.blocks.binary_search(&at).is_err() {
                self.expressions(tokens.inside(at), false);
            }
        }
    }

    fn add(&mut self, token: usize, ways: u32) {
        self.clause.conditions += 1;
        self.found.push(Condition { line: self.tokens.line(token), ways });
    }

    /// How many jumps the statement takes cannot be told from its text.
    fn is_uncounted(&mut self) {
        (self.clause.may_have_fewer, self.clause.may_have_more) = (true, true);
    }
}
