//! Tells what an opening brace is for, from the tokens of its statement that come before it.

use std::ops::Range;

use crate::lexer::Kind;
use crate::tokens::Tokens;

pub enum Brace {
    /// Part of an expression or a type: an initializer, or the members of an `enum`.
    Values,
    Block,
    /// A namespace, a class or their like, with the token that names it.
    Scope(Option<usize>),
    /// With the token that names it.
    Function(usize),
    /// A lambda, a closure or an `async` block, with its first token.
    Anonymous(usize),
}

/// `head` ends just before the brace, and starts with the statement or with the innermost bracket that is open.
pub fn in_c(tokens: &Tokens, head: Range<usize>, is_nested: bool, is_in_function: bool) -> Brace {
    let (brace, before) = (head.end, tokens.kind_before(head.end));
    let plain = if tokens.list[brace].holds_statements { Brace::Block } else { Brace::Values };
    if let Some(first) = lambda_before(tokens, head.clone()) {
        return Brace::Anonymous(first);
    } else if is_nested {
        return plain;
    } else if head.is_empty() {
        return Brace::Block;
    }
    let head = without_template(tokens, head);
    // `requires requires (T t) {`
    let keyword = if before == Kind::CloseParen { tokens.partner(brace - 1) } else { brace }.wrapping_sub(1);
    if tokens.word(keyword) == "requires" && matches!(tokens.word(keyword.wrapping_sub(1)), "requires" | "&&" | "||") {
        return Brace::Values;
    }
    let find = |kind: Kind| tokens.outermost(head.clone()).find(|&at| tokens.kind(at) == kind);
    let operator = find(Kind::Operator);
    if let Some(keyword) = find(Kind::Namespace) {
        return Brace::Scope(Some(keyword + 1).filter(|&name| tokens.kind(name).is_name()));
    } else if before == Kind::Literal && tokens.kind_before(brace - 1) == Kind::Extern {
        return Brace::Scope(None);
    } else if operator.is_none() && find(Kind::Assign).is_some() {
        return plain;
    }
    let name = operator.or_else(|| function_name(tokens, head.clone()));
    let colon = find(Kind::Colon);
    if let Some(name) = name.filter(|&name| !is_in_function && colon.is_none_or(|colon| name < colon)) {
        let has_tail =
            tokens.outermost(name..brace).any(|at| matches!(tokens.kind(at), Kind::Arrow | Kind::Unevaluated));
        match before {
            // `Point() : x{0} {`
            Kind::Name | Kind::Capitals | Kind::Greater if colon.is_some() => return Brace::Values,
            Kind::Name | Kind::Greater if !has_tail && tokens.word(brace - 1) != "final" => {}
            Kind::Name | Kind::Capitals if find(Kind::Class).is_some() => {}
            _ => return Brace::Function(name),
        }
    }
    match find(Kind::Class).filter(|&keyword| tokens.word(keyword.wrapping_sub(1)) != "enum") {
        Some(keyword) if before != Kind::CloseParen || colon.is_some() => {
            let names =
                tokens.outermost(keyword..colon.unwrap_or(brace)).take_while(|&at| tokens.kind(at) != Kind::Less);
            Brace::Scope(names.filter(|&at| tokens.kind(at).is_name() && tokens.word(at) != "final").last())
        }
        _ => plain,
    }
}

/// The opening bracket of `[captures](parameters) -> type`, if `head` ends with that.
fn lambda_before(tokens: &Tokens, head: Range<usize>) -> Option<usize> {
    let (mut at, mut has_comma) = (head.end, false);
    while at > head.start {
        at -= 1;
        match tokens.kind(at) {
            Kind::CloseParen => at = tokens.partner(at),
            Kind::CloseBracket => {
                let (open, after) = (tokens.partner(at), tokens.kind(at + 1));
                let before = tokens.kind_before(open);
                let is_index = before.ends_operand() && before != Kind::Effect
                    || matches!(before, Kind::Operator | Kind::Delete | Kind::Action);
                let goes_on =
                    matches!(after, Kind::OpenParen | Kind::OpenBrace | Kind::Less | Kind::Specifier | Kind::Arrow);
                return (!is_index && goes_on && !has_comma).then_some(open);
            }
            // Only between the arguments of a template can a comma be part of the return type.
            Kind::Comma => has_comma = true,
            Kind::Less => has_comma = false,
            Kind::CloseBrace | Kind::Assign | Kind::Colon | Kind::Semicolon => return None,
            _ => {}
        }
    }
    None
}

/// Leaves out `template <...>`, whose `class` and `=` would mislead.
fn without_template(tokens: &Tokens, mut head: Range<usize>) -> Range<usize> {
    let mut depth = 0;
    for at in tokens.outermost(head.clone()) {
        match tokens.kind(at) {
            Kind::Less if depth > 0 || tokens.kind_before(at) == Kind::Template => depth += 1,
            Kind::Greater if depth > 0 => (depth, head.start) = (depth - 1, at + 1),
            _ => {}
        }
    }
    head
}

/// The name before the parameters. Macros take parentheses too, so a name in capitals is the last resort.
fn function_name(tokens: &Tokens, head: Range<usize>) -> Option<usize> {
    let (mut angles, mut template, mut fallback) = (0_u32, None, None);
    for at in tokens.outermost(head).take_while(|&at| tokens.kind(at) != Kind::Colon) {
        match (tokens.kind(at), tokens.kind_before(at)) {
            (Kind::Less, _) => {
                template = if angles == 0 { at.checked_sub(1) } else { template };
                angles += 1;
            }
            (Kind::Greater, _) => angles = angles.saturating_sub(1),
            _ if angles > 0 => {}
            (Kind::OpenParen, Kind::Name) => return Some(at - 1),
            (Kind::OpenParen, Kind::Greater) => return template,
            (Kind::OpenParen, Kind::Capitals | Kind::CloseParen) => fallback = Some(at - 1),
            _ => {}
        }
    }
    fallback
}

/// As [`in_c`].
pub fn in_rust(tokens: &Tokens, head: Range<usize>) -> Brace {
    let outermost = || tokens.outermost(head.clone());
    if matches!(tokens.kind_before(head.end), Kind::Bar | Kind::Or | Kind::Capture) {
        return Brace::Anonymous(head.end - 1);
    }
    let is_keyword = |&at: &usize| {
        matches!(tokens.kind(at), Kind::Fn | Kind::Class | Kind::Namespace | Kind::Type | Kind::Let | Kind::Assign)
    };
    let Some(keyword) = outermost().find(is_keyword) else { return Brace::Block };
    match tokens.kind(keyword) {
        Kind::Fn if tokens.kind(keyword + 1).is_name() => Brace::Function(keyword + 1),
        Kind::Namespace => Brace::Scope(Some(keyword + 1)),
        // Of `impl<T> Trait for Type<T> where`, the last name outside the angles.
        Kind::Class => {
            let mut angles = 0;
            let names =
                outermost().take_while(|&at| tokens.kind(at) != Kind::Specifier || at < keyword).filter(|&at| {
                    angles += i32::from(tokens.kind(at) == Kind::Less) - i32::from(tokens.kind(at) == Kind::Greater);
                    angles == 0 && tokens.kind(at).is_name()
                });
            Brace::Scope(if tokens.word(keyword) == "trait" { Some(keyword + 1) } else { names.last() })
        }
        Kind::Type if tokens.word(keyword) == "use" => Brace::Values,
        Kind::Type => Brace::Scope(None),
        _ => Brace::Block,
    }
}
