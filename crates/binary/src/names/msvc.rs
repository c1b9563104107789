//! The names of Microsoft's compiler, through `undname`, a port of LLVM's demangler.

use std::thread;

use undname::Flags;

use super::{LONGEST_NAME, in_common_style};

/// The compiler replaces a longer name by its hash.
const LONGEST_MANGLED: usize = 4096;
/// Each template and enclosing function starts with `?`, and `undname` keeps up to 1 MiB of text for each.
const MOST_PARTS: usize = 96;
/// `undname` recurses as deeply as a name nests, so a name longer than this gets a stack of its own.
const LONGEST_IN_PLACE: usize = 256;
const STACK_SIZE: usize = 16 << 20;

const CONVENTIONS: [&str; 5] = ["__cdecl", "__thiscall", "__stdcall", "__fastcall", "__vectorcall"];

pub fn demangle(name: &str, with_parameters: bool) -> Option<String> {
    (name.len() <= LONGEST_MANGLED && name.matches('?').count() <= MOST_PARTS).then_some(())?;
    let run = || print(name, with_parameters).map(|text| in_common_style(&spaced(&text)).replace("(void)", "()"));
    if name.len() <= LONGEST_IN_PLACE {
        return run();
    }
    thread::scope(|scope| thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, run).ok()?.join().ok()?)
}

fn print(name: &str, with_parameters: bool) -> Option<String> {
    let plain = Flags::NO_TAG_SPECIFIER | Flags::NO_ACCESS_SPECIFIER | Flags::NO_MEMBER_TYPE;
    let print = |flags| undname::demangle(name, plain | flags).ok().filter(|text| text.len() <= LONGEST_NAME);
    // Only its type tells one type descriptor from another, and the other tables would read `const`.
    if name.starts_with("??_R0") {
        return print(Flags::NO_MS_KEYWORDS);
    }
    let with_parameters =
        with_parameters && !["??_7", "??_8", "??_S", "??_R"].iter().any(|code| name.starts_with(code));
    // The flags below also cut the function types inside a name, and would make `function<>` of `function<int(int)>`.
    if ["A6", "P6", "Q6", "A8", "P8"].iter().any(|code| name.contains(code))
        && let Some(text) = declarator(&print(Flags::NO_VARIABLE_TYPE)?, with_parameters)
    {
        return Some(text);
    }
    let parts = if with_parameters { Flags::NO_RETURN_TYPE | Flags::NO_VARIABLE_TYPE } else { Flags::NAME_ONLY };
    print(parts | Flags::NO_MS_KEYWORDS)
}

/// Cuts the return type from a function's whole declaration. Its name follows its calling convention.
fn declarator(declaration: &str, with_parameters: bool) -> Option<String> {
    let mut depth = 0;
    let mut text = declaration.char_indices().find_map(|(at, c)| {
        depth += i32::from("<`".contains(c)) - i32::from(">'".contains(c));
        let (before, rest) = declaration.split_at(at);
        let after = CONVENTIONS.iter().find_map(|convention| rest.strip_prefix(convention)?.strip_prefix(' '));
        after.filter(|_| depth == 0 && !before.ends_with('('))
    })?;
    // A return type that is a pointer to a function goes on after the parameters.
    let (mut depth, mut parameters) = (0, text.len());
    for (at, sign) in text.match_indices(['(', ')']) {
        match (sign, depth) {
            ("(", 0) => parameters = at,
            (")", 0) => {
                text = &text[..at];
                break;
            }
            _ => {}
        }
        depth += if sign == "(" { 1 } else { -1 };
    }
    let thunk = if with_parameters && declaration.starts_with("[thunk]: ") { "[thunk]: " } else { "" };
    let text = [thunk, text.get(..parameters).filter(|_| !with_parameters).unwrap_or(text)].concat();
    Some(CONVENTIONS.iter().fold(text, |text, word| text.replace(&format!("{word} "), "").replace(word, "")))
}

/// Turns `A<B<char *const>>` into `A<B<char* const> >`, as the names of gcc and clang have it.
fn spaced(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '*' | '&' if out.ends_with(' ') && !out.ends_with(", ") && !out.ends_with(") ") => _ = out.pop(),
            '>' if out.ends_with('>') && !out.ends_with("operator>") => out.push(' '),
            'a'..='z' if out.ends_with('*') => out.push(' '),
            _ => {}
        }
        out.push(c);
    }
    out
}
