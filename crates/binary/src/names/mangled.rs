//! Rewrites the parts of an Itanium name that `cpp_demangle` refuses or misreads into parts that it knows.
//!
//! `S_`, `S0_` and so on refer to a name's earlier types by number. So each rewrite keeps the count and order of types.

use std::ops::Range;

use cpp_demangle::Symbol;

/// The code of each qualifier, a word that stands in for it on a pack, and how it is written.
pub const PACK_QUALIFIERS: [(char, &str, &str); 4] =
    [('O', "$rvalue", "&&"), ('R', "$lvalue", "&"), ('P', "$pointer", "*"), ('K', "$const", " const")];

/// How many places one kind of rewrite looks at, since each takes a pass over the name.
const MOST_PLACES: usize = 64;
const MOST_CONCEPT_ARGUMENTS: usize = 8;
/// The most letters that the crate may have to read for one name. It keeps about 100 bytes for each.
const MOST_READING: usize = 1 << 18;

#[derive(Clone)]
pub struct Mangled {
    /// All ASCII.
    text: String,
    /// The same with identifiers blanked, so that their letters are not taken for codes.
    codes: String,
}

impl Mangled {
    pub fn new(text: &str) -> Mangled {
        Mangled { text: text.to_owned(), codes: without_identifiers(text) }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// After an error the crate reads the arguments of `S_I...E` a second time, so its work doubles with each level.
    pub fn is_affordable(&self) -> bool {
        let (mut open, mut times, mut total) = (Vec::new(), 1_usize, 0);
        let mut codes = self.codes.chars().peekable();
        while let Some(code) = codes.next() {
            if code == 'S' && codes.next_if(char::is_ascii_lowercase).is_none() {
                codes.find(|&c| c == '_');
            }
            if "INJXLFZ".contains(code) || (code == 'S' && codes.next_if_eq(&'I').is_some()) {
                open.push(times);
                times <<= u32::from(code == 'S');
            } else if code == 'E' {
                times = open.pop().unwrap_or(1);
            }
            total += if code == ' ' { 0 } else { times };
            if total > MOST_READING {
                return false;
            }
        }
        true
    }

    pub fn repaired(mut self) -> Mangled {
        // gcc numbers a group of constructors or destructors 5. Since version 18 clang tells the level of a template
        // parameter, and declares some parameters, none of which is printed.
        const PLAIN: [(&str, &str); 8] = [
            ("C5", "C2"),
            ("CI5", "CI2"),
            ("D5", "D2"),
            ("TL0_", "T"),
            ("TL1_", "T"),
            ("Tp", ""),
            ("Ty", ""),
            ("TtE", ""),
        ];
        for (code, known) in PLAIN {
            self.rewrite(code, |_, at| Some((at..at + code.len(), known.to_owned())));
        }
        self.rewrite("Tk", Mangled::concept);
        self.rewrite("ZN", Mangled::constructor_template);
        self.rewrite("Dp", Mangled::qualified_pack);
        self
    }

    /// gcc writes `Type::member` as `sr`, a type and a name, which the ABI allows for few types. A `dynamic_cast` has
    /// the same form, and is of no use in a signature. Only trying tells this from clang's `sr`.
    pub fn with_gcc_scopes(&self) -> Option<Mangled> {
        let mut name = self.codes.contains("sr").then(|| self.clone())?;
        name.rewrite("sr", |name, at| {
            let is_type = name.codes[at + 2..].starts_with(|c: char| c == 'S' || c == 'N' || c.is_ascii_digit());
            is_type.then(|| (at..at + 2, "dc".to_owned()))
        });
        Some(name)
    }

    /// The name up to each `requires` clause. The crate knows only some of their expressions, and prints none.
    pub fn without_last_clause(&self) -> impl Iterator<Item = Mangled> {
        let end = self.codes.find('.').unwrap_or(self.codes.len());
        self.codes[..end].match_indices('Q').map(move |(at, _)| {
            let mut name = Mangled::new(&[&self.text[..at], &self.text[end..]].concat());
            // `F` marks an operator with such a clause as a friend.
            for code in ["Feq", "Fne", "Flt", "Fgt", "Fle", "Fge", "Fss", "Fpl", "Fmi"] {
                name.rewrite(code, |_, at| Some((at..at + 1, String::new())));
            }
            name.repaired()
        })
    }

    /// Replaces what `edit` says at each place that has `code`. Going backwards mends inner parts before outer ones.
    fn rewrite(&mut self, code: &str, edit: impl Fn(&Mangled, usize) -> Option<(Range<usize>, String)>) {
        let places = Vec::from_iter(self.codes.rmatch_indices(code).map(|(at, _)| at).take(MOST_PLACES));
        for at in places {
            if let Some((range, new)) = edit(self, at) {
                self.codes.replace_range(range.clone(), &without_identifiers(&new));
                self.text.replace_range(range, &new);
            }
        }
    }

    /// `Tk` and a concept constrain the next template argument. The concept's namespaces, template and arguments count
    /// as types, though the whole does not. Each becomes `Tn` and a type, which is read and not printed.
    fn concept(&self, at: usize) -> Option<(Range<usize>, String)> {
        let (start, end) = (at + 2, self.type_end(at + 2)?);
        let (codes, text) = (&self.codes[start..end], &self.text[start..end]);
        let close = if codes.starts_with('N') { "E" } else { "" };
        let Some(arguments) = codes.find('I') else {
            let namespaces = codes[..codes.rfind(' ')?].trim_end().trim_end_matches(|c: char| c.is_ascii_digit());
            let new =
                if namespaces.contains(' ') { format!("Tn{}E", &text[..namespaces.len()]) } else { String::new() };
            return Some((at..end, new));
        };
        let (mut new, mut next) = (format!("Tn{}{close}", &text[..arguments]), start + arguments + 1);
        for _ in 0..MOST_CONCEPT_ARGUMENTS {
            if self.codes[next..].starts_with('E') {
                return Some((at..end, new));
            }
            let argument = next..self.type_end(next).filter(|&after| after < end)?;
            next = argument.end;
            new.extend(["Tn", &self.text[argument]]);
        }
        None
    }

    /// The crate takes the first parameter of a constructor template for a return type, so it is given one.
    fn constructor_template(&self, at: usize) -> Option<(Range<usize>, String)> {
        ["C1I", "C2I", "C4I", "CI"].iter().any(|code| self.codes[at..].contains(code)).then_some(())?;
        let end = self.type_end(at + 1)?;
        // Of all functions only those lose this one type altogether.
        let trial = format!("_Z{}Dd", self.alone(at + 1..end));
        let mut text = super::Bounded::default();
        Symbol::new(trial).ok()?.structured_demangle(&mut text, &Default::default()).ok()?;
        (!text.0.contains("decimal64")).then(|| (end..end, "v".to_owned()))
    }

    /// The crate prints `T&&...` as `int, char&&`. A vendor's qualifier reaches the output as a word, to be mended there.
    fn qualified_pack(&self, at: usize) -> Option<(Range<usize>, String)> {
        let mark = |c| PACK_QUALIFIERS.iter().find(|(code, ..)| *code == c).map(|(_, mark, _)| mark);
        let marks = Vec::from_iter(self.codes[at + 2..].chars().map_while(mark));
        let range = at + 2..at + 2 + marks.len();
        let rest = self.codes[range.end..].strip_prefix(['T', 'S'])?;
        rest.trim_start_matches(is_base_36).strip_prefix('_').filter(|rest| !rest.starts_with('I'))?;
        Some((range, marks.iter().map(|mark| format!("U{}{mark}", mark.len())).collect()))
    }

    /// Where the type or nested name that starts here ends.
    fn type_end(&self, start: usize) -> Option<usize> {
        let rest = self.alone(start..self.text.len());
        Some(self.text.len() - Symbol::with_tail(&rest).ok()?.1.len())
    }

    /// A part that can be read without the rest: each reference to an earlier type becomes a name of the same length.
    fn alone(&self, range: Range<usize>) -> String {
        let (codes, mut text) = (&self.codes[range.clone()], self.text[range].to_owned());
        for (at, _) in codes.match_indices('S') {
            let rest = &codes[at + 1..];
            let digits = rest.chars().take(3).take_while(|&c| is_base_36(c)).count();
            if rest[digits..].starts_with('_') {
                text.replace_range(at..at + digits + 2, ["Sa", "2xx", "3xxx", "4xxxx"][digits]);
            }
        }
        text
    }
}

fn is_base_36(c: char) -> bool {
    c.is_ascii_digit() || c.is_ascii_uppercase()
}

/// An identifier follows its length. What stands around a number tells whether it is a length.
fn without_identifiers(name: &str) -> String {
    let mut codes = String::with_capacity(name.len());
    let (mut is_in_literal, mut is_in_lambda) = (false, false);
    let mut rest = name;
    while !rest.is_empty() {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let (mut taken, mut blanks) = (digits.max(1), 0);
        match &rest.as_bytes()[..rest.len().min(4)] {
            [b'_', b'Z', b'T', b'h' | b'v' | b'c'] => taken = rest[2..].find(['N', 'Z']).map_or(4, |at| at + 2),
            [b'S', b'0'..=b'9' | b'A'..=b'Z' | b'_', ..] | [b'T' | b'A', b'0'..=b'9', ..] => {
                taken = rest.find('_').map_or(1, |at| at + 1);
            }
            [b'C', b'I', b'1'..=b'5', ..] => taken = 3,
            [b'C' | b'D', b'0'..=b'5', ..] => taken = 2,
            [b'T', b'L', b'0'..=b'9', b'_'] => taken = rest[4..].find('_').map_or(4, |at| at + 5),
            [b'L', next, ..] => is_in_literal = *next != b'_',
            [b'U', b'l', ..] => is_in_lambda = true,
            [b'E', b'_', ..] => is_in_lambda = false,
            _ if digits == 0 => {}
            _ if is_in_literal && rest[digits..].starts_with('E') => is_in_literal = false,
            _ if is_in_lambda && codes.ends_with('E') && rest[digits..].starts_with('_') => is_in_lambda = false,
            _ if ["Ut", "fp", "Dv", "DF"].iter().any(|code| codes.ends_with(code)) => {}
            _ => blanks = rest[..digits].parse().ok().filter(|&length| length <= rest.len() - digits).unwrap_or(0),
        }
        codes.push_str(&rest[..taken]);
        codes.extend(std::iter::repeat_n(' ', blanks));
        rest = &rest[taken + blanks..];
    }
    codes
}
