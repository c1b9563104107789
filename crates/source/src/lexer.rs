//! The tokens of all three languages, told apart only as far as an outline needs.

use logos::{Filter, Lexer, Logos};

use crate::Language;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(extras = Language, utf8 = false)]
#[logos(skip r"[ \t\r\x0c]+")]
pub enum Kind {
    #[token("\n")]
    Newline,
    /// A backslash that joins two lines.
    #[regex(r"\\\r?\n")]
    Continuation,
    #[token("//", line_comment)]
    #[token("/*", block_comment)]
    Comment,

    #[regex(r"(?-u)[a-zA-Z_$\x80-\xff][a-zA-Z0-9_$\x80-\xff]*", word)]
    #[token("'", apostrophe)]
    Name,
    /// A name without small letters, which by custom is a macro or a constant.
    Capitals,
    #[regex(r"[0-9]([0-9a-zA-Z_]|['.][0-9a-fA-F])*")]
    #[token("\"", |lexer| quoted(lexer, b'"'))]
    Literal,

    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(";")]
    Semicolon,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token("::")]
    Scope,
    #[token(".")]
    Dot,
    #[token("->")]
    Arrow,
    #[token("=>")]
    FatArrow,
    #[token("?")]
    Question,
    #[token("&&")]
    And,
    #[token("||")]
    Or,
    #[token("|")]
    Bar,
    #[token("!")]
    Not,
    #[token("<")]
    Less,
    #[token(">")]
    Greater,
    #[token("#")]
    Hash,
    #[regex(r"([-+*/%&|^]|<<|>>)?=")]
    Assign,
    /// An operator that may be all that a statement does.
    #[regex(r"\+\+|--|<<")]
    Effect,
    #[regex(r"[-+*/%&^~@\\`]|[=!<>]=|<=>|\.\.[.=]?")]
    Other,

    If,
    Else,
    While,
    For,
    Do,
    /// Also Rust's `match`.
    Switch,
    Case,
    Default,
    Try,
    Catch,
    Return,
    CoReturn,
    /// `break`, `continue` and `goto`.
    Jump,
    /// A keyword that starts an expression with an effect, such as `new` or `throw`.
    Action,
    Delete,
    /// `class`, `struct` and `union`, and Rust's `impl` and `trait`.
    Class,
    /// Also Rust's `mod`.
    Namespace,
    /// Starts a declaration that has no code, such as `enum` or `typedef`.
    Type,
    Extern,
    Template,
    Operator,
    /// `public` and its kin.
    Access,
    /// What may stand between a function's parameters and its body.
    Specifier,
    /// Marks what the compiler may evaluate itself: `constexpr`, `static`.
    Constant,
    /// Takes parentheses in which nothing runs: `sizeof`, `decltype`, `__attribute__`.
    Unevaluated,
    Fn,
    Let,
    /// `move` and `async`.
    Capture,
}

impl Kind {
    pub fn is_name(self) -> bool {
        matches!(self, Kind::Name | Kind::Capitals)
    }

    pub fn opens(self) -> bool {
        matches!(self, Kind::OpenParen | Kind::OpenBracket | Kind::OpenBrace)
    }

    pub fn closes(self) -> bool {
        matches!(self, Kind::CloseParen | Kind::CloseBracket | Kind::CloseBrace)
    }

    /// Of a variable.
    pub fn ends_declarator(self) -> bool {
        self.is_name() || self == Kind::CloseBracket
    }

    /// Whether it cannot go on with an expression that came before.
    pub fn starts_statement(self) -> bool {
        use Kind::*;
        self.is_name() || matches!(self, If | While | For | Do | Switch | Case | Default | Return | Jump | Specifier)
    }

    /// Whether an operator after it has two operands.
    pub fn ends_operand(self) -> bool {
        self.is_name() || self.closes() || matches!(self, Kind::Literal | Kind::Greater | Kind::Effect)
    }
}

fn word(lexer: &mut Lexer<Kind>) -> Kind {
    let word = lexer.slice();
    if matches!(lexer.remainder().first(), Some(b'"' | b'#')) && raw_string(lexer).is_some() {
        return Kind::Literal;
    }
    let keyword = if lexer.extras == Language::Rust { rust_keyword(word) } else { c_keyword(word, lexer.extras) };
    keyword.unwrap_or(if word.iter().any(u8::is_ascii_lowercase) { Kind::Name } else { Kind::Capitals })
}

fn c_keyword(word: &[u8], language: Language) -> Option<Kind> {
    Some(match word {
        b"if" => Kind::If,
        b"else" => Kind::Else,
        b"while" => Kind::While,
        b"for" => Kind::For,
        b"do" => Kind::Do,
        b"switch" => Kind::Switch,
        b"case" => Kind::Case,
        b"default" => Kind::Default,
        b"return" => Kind::Return,
        b"break" | b"continue" | b"goto" | b"__leave" => Kind::Jump,
        b"struct" | b"union" => Kind::Class,
        b"enum" | b"typedef" | b"static_assert" | b"_Static_assert" => Kind::Type,
        b"extern" => Kind::Extern,
        b"static" | b"constexpr" | b"consteval" | b"constinit" => Kind::Constant,
        b"const" | b"volatile" => Kind::Specifier,
        b"true" | b"false" | b"nullptr" => Kind::Literal,
        b"__try" | b"__finally" => Kind::Try,
        b"__except" => Kind::Catch,
        b"sizeof" | b"alignof" | b"_Alignof" | b"alignas" | b"_Alignas" | b"typeof" | b"__typeof__" | b"decltype"
        | b"offsetof" | b"__attribute__" | b"__declspec" => Kind::Unevaluated,
        _ if language == Language::C => return None,
        b"try" => Kind::Try,
        b"catch" => Kind::Catch,
        b"co_return" => Kind::CoReturn,
        b"new" | b"throw" | b"co_await" | b"co_yield" => Kind::Action,
        b"delete" => Kind::Delete,
        b"class" => Kind::Class,
        b"namespace" => Kind::Namespace,
        b"using" | b"concept" => Kind::Type,
        b"template" => Kind::Template,
        b"operator" => Kind::Operator,
        b"public" | b"private" | b"protected" => Kind::Access,
        b"override" | b"mutable" => Kind::Specifier,
        b"noexcept" | b"requires" => Kind::Unevaluated,
        b"and" => Kind::And,
        b"or" => Kind::Or,
        b"not" => Kind::Not,
        _ => return None,
    })
}

fn rust_keyword(word: &[u8]) -> Option<Kind> {
    Some(match word {
        b"if" => Kind::If,
        b"else" => Kind::Else,
        b"while" => Kind::While,
        b"for" => Kind::For,
        b"loop" => Kind::Do,
        b"match" => Kind::Switch,
        b"return" => Kind::Return,
        b"break" | b"continue" => Kind::Jump,
        b"impl" | b"trait" => Kind::Class,
        b"mod" => Kind::Namespace,
        b"struct" | b"enum" | b"use" | b"type" => Kind::Type,
        b"extern" => Kind::Extern,
        b"const" | b"static" => Kind::Constant,
        b"pub" => Kind::Access,
        b"mut" | b"unsafe" | b"in" | b"where" => Kind::Specifier,
        b"true" | b"false" => Kind::Literal,
        b"fn" => Kind::Fn,
        b"let" => Kind::Let,
        b"move" | b"async" => Kind::Capture,
        _ => return None,
    })
}

fn line_comment(lexer: &mut Lexer<Kind>) -> Filter<()> {
    let rest = lexer.remainder();
    let is_joined = |end: usize| lexer.extras != Language::Rust && rest[..end].trim_ascii_end().ends_with(b"\\");
    let end = memchr::memchr_iter(b'\n', rest).enumerate().find(|&(_, end)| !is_joined(end) || rest[end - 1] == b'\n');
    lexer.bump(end.map_or(rest.len(), |(_, end)| end));
    // Only a comment that holds line ends has to be seen by whoever counts lines.
    if end.is_some_and(|(joined, _)| joined > 0) { Filter::Emit(()) } else { Filter::Skip }
}

/// Rust's comments nest.
fn block_comment(lexer: &mut Lexer<Kind>) {
    let (rest, mut depth, mut from) = (lexer.remainder(), 1, 0);
    for slash in memchr::memchr_iter(b'/', rest) {
        if slash > from && rest[slash - 1] == b'*' {
            (depth, from) = (depth - 1, slash + 1);
        } else if lexer.extras == Language::Rust && rest.get(slash + 1) == Some(&b'*') {
            (depth, from) = (depth + 1, slash + 2);
        }
        if depth == 0 {
            return lexer.bump(slash + 1);
        }
    }
    lexer.bump(rest.len());
}

/// In C a literal ends with its line, so that an apostrophe in the prose under `#if 0` swallows no code.
fn quoted(lexer: &mut Lexer<Kind>, quote: u8) {
    let (rest, mut at) = (lexer.remainder(), 0);
    while let Some(&byte) = rest.get(at).filter(|&&byte| byte != b'\n' || lexer.extras == Language::Rust) {
        at += if byte != b'\\' {
            1
        } else if rest[at + 1..].starts_with(b"\r\n") {
            3
        } else {
            2
        };
        if byte == quote {
            break;
        }
    }
    lexer.bump(at.min(rest.len()));
}

/// In Rust it may also start a lifetime or a label.
fn apostrophe(lexer: &mut Lexer<Kind>) -> Kind {
    let rest = lexer.remainder();
    let width = rest.first().map_or(1, |byte| byte.leading_ones().max(1) as usize);
    if lexer.extras == Language::Rust && rest.first() != Some(&b'\\') && rest.get(width) != Some(&b'\'') {
        return Kind::Other;
    }
    quoted(lexer, b'\'');
    Kind::Literal
}

/// Takes the rest of `R"x(...)x"` or `r#"..."#`, if the word so far is the prefix of one.
fn raw_string(lexer: &mut Lexer<Kind>) -> Option<()> {
    let rest = lexer.remainder();
    let (start, closing) = match (lexer.extras, lexer.slice()) {
        (Language::Rust, b"r" | b"br" | b"cr") => {
            let quote = rest.iter().position(|&byte| byte != b'#').filter(|&at| rest[at] == b'"')?;
            (quote + 1, [b"\"", &rest[..quote]].concat())
        }
        (Language::Cpp, b"R" | b"LR" | b"uR" | b"UR" | b"u8R") if rest[0] == b'"' => {
            let paren = rest.iter().take(18).position(|&byte| byte == b'(')?;
            (paren + 1, [b")", &rest[1..paren], b"\""].concat())
        }
        _ => return None,
    };
    lexer.bump(memchr::memmem::find(&rest[start..], &closing).map_or(rest.len(), |at| start + at + closing.len()));
    Some(())
}
