//! A source as a list of tokens, in which each bracket knows its partner.

use std::ops::Range;

use logos::Logos;

use crate::Language;
use crate::directives::Directives;
use crate::lexer::Kind;

/// Brackets that nest deeper are read as plain operators, which bounds the recursion of whoever follows them.
const DEEPEST: usize = 200;

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    /// Of a brace, whether there is a semicolon inside.
    pub holds_statements: bool,
    /// Whether a directive stands between it and the token before.
    pub follows_directive: bool,
    pub start: u32,
    pub line: u32,
    /// Of a bracket, the index of its partner. Of any other token, the offset of its end.
    link: u32,
}

pub struct Tokens<'a> {
    pub text: &'a str,
    pub language: Language,
    pub list: Vec<Token>,
    /// Whether every bracket has a partner.
    pub is_balanced: bool,
}

impl<'a> Tokens<'a> {
    /// Directives go to `directives`, and not into the list.
    pub fn new(text: &'a str, language: Language, directives: &mut Directives) -> Tokens<'a> {
        let mut list: Vec<Token> = Vec::with_capacity(text.len() / 6);
        let mut lexer = Kind::lexer_with_extras(text.as_bytes(), language);
        let (mut line, mut depth, mut follows_directive) = (1, 0, false);
        // The line on which a directive started, and its words so far.
        let mut directive: Option<(u32, Vec<&str>)> = None;
        loop {
            let next = lexer.next().map(|kind| kind.unwrap_or(Kind::Other));
            let mut kind = next.unwrap_or(Kind::Newline);
            let Range { start, end } = lexer.span();
            match (kind, &mut directive) {
                (Kind::Newline, Some((first_line, words))) => {
                    directives.add(words, *first_line, list.len(), depth);
                    (directive, follows_directive) = (None, true);
                }
                (Kind::Newline | Kind::Comment | Kind::Continuation, _) => {}
                (_, Some((_, words))) => words.extend(text.get(start..end)),
                (Kind::Hash, _) if language != Language::Rust => directive = Some((line, Vec::new())),
                _ if directives.is_never_compiled() => {}
                _ => {
                    if directives.repeats_brackets() && (kind.opens() || kind.closes()) {
                        kind = Kind::Other;
                    }
                    depth += i32::from(kind.opens()) - i32::from(kind.closes());
                    let (start, link) = (start as u32, end as u32);
                    list.push(Token { kind, holds_statements: false, follows_directive, start, line, link });
                    follows_directive = false;
                }
            }
            match kind {
                _ if next.is_none() => break,
                Kind::Newline | Kind::Continuation => line += 1,
                Kind::Comment | Kind::Literal => line += memchr::memchr_iter(b'\n', lexer.slice()).count() as u32,
                _ => {}
            }
        }
        directives.finish(line, list.len());
        let is_balanced = pair_brackets(&mut list);
        Tokens { text, language, list, is_balanced }
    }

    /// Past either end there is a semicolon.
    pub fn kind(&self, index: usize) -> Kind {
        self.list.get(index).map_or(Kind::Semicolon, |token| token.kind)
    }

    pub fn kind_before(&self, index: usize) -> Kind {
        self.kind(index.wrapping_sub(1))
    }

    pub fn line(&self, index: usize) -> u32 {
        self.list[index].line
    }

    /// Of a bracket.
    pub fn partner(&self, index: usize) -> usize {
        self.list[index].link as usize
    }

    /// What lies between a bracket and its partner.
    pub fn inside(&self, open: usize) -> Range<usize> {
        open + 1..self.partner(open)
    }

    /// The next token that is not inside this one's brackets.
    pub fn after(&self, index: usize) -> usize {
        if self.kind(index).opens() { self.partner(index) + 1 } else { index + 1 }
    }

    /// The tokens of `range` that are not inside its brackets, with only the first of each pair.
    pub fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(Some(range.start), |&at| Some(self.after(at))).take_while(move |&at| at < range.end)
    }

    pub fn bytes(&self, range: Range<usize>) -> Range<usize> {
        let last = self.list[range.end - 1];
        let end = if last.kind.opens() || last.kind.closes() { last.start + 1 } else { last.link };
        self.list[range.start].start as usize..end as usize
    }

    /// Empty past either end.
    pub fn word(&self, index: usize) -> &'a str {
        (index < self.list.len()).then(|| self.text.get(self.bytes(index..index + 1))).flatten().unwrap_or_default()
    }
}

/// Brackets without a partner become plain operators. Returns whether there were none.
fn pair_brackets(list: &mut [Token]) -> bool {
    let (mut open, mut strays): (Vec<usize>, Vec<usize>) = Default::default();
    for index in 0..list.len() {
        let opener = match list[index].kind {
            Kind::CloseParen => Kind::OpenParen,
            Kind::CloseBracket => Kind::OpenBracket,
            Kind::CloseBrace => Kind::OpenBrace,
            Kind::Semicolon => {
                open.last().into_iter().for_each(|&last| list[last].holds_statements = true);
                continue;
            }
            kind if kind.opens() => {
                if open.len() < DEEPEST { &mut open } else { &mut strays }.push(index);
                continue;
            }
            _ => continue,
        };
        match open.pop_if(|last| list[*last].kind == opener) {
            Some(first) => {
                (list[first].link, list[index].link) = (index as u32, first as u32);
                if let Some(&outer) = open.last().filter(|_| opener == Kind::OpenBrace) {
                    list[outer].holds_statements |= list[first].holds_statements;
                }
            }
            None => strays.push(index),
        }
    }
    strays.extend(open);
    strays.iter().for_each(|&stray| list[stray].kind = Kind::Other);
    strays.is_empty()
}
