//! Settles the `#if` and `cfg` conditions that depend only on the operating system. `None` stands for "it depends on the
//! build" throughout.

/// A longer condition is left open, which bounds the recursion.
const MOST_WORDS: usize = 200;

/// What a source was compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Linux,
    Windows,
}

impl System {
    /// By the name that Rust and tapline's results give it.
    pub fn named(name: &str) -> Option<System> {
        [("linux", System::Linux), ("windows", System::Windows)].into_iter().find(|it| it.0 == name).map(|it| it.1)
    }

    pub(crate) fn defines(self, name: &str) -> Option<bool> {
        let is_linux = self == System::Linux;
        match name {
            "__linux__" | "__linux" | "__gnu_linux__" | "__unix__" | "__unix" | "__ELF__" => Some(is_linux),
            "_WIN32" => Some(!is_linux),
            "__GNUC__" => is_linux.then_some(true),
            "WIN32" | "_WIN64" | "_MSC_VER" | "__MINGW32__" | "__MINGW64__" | "__CYGWIN__" => is_linux.then_some(false),
            "__APPLE__" | "__MACH__" | "__FreeBSD__" | "__NetBSD__" | "__OpenBSD__" | "__sun" | "__EMSCRIPTEN__" => {
                Some(false)
            }
            _ => None,
        }
    }

    /// The value of what follows `#if`.
    pub(crate) fn satisfies_if(self, words: &[&str]) -> Option<bool> {
        if words.len() > MOST_WORDS || split(words, "?").len() > 1 {
            return None;
        }
        let values = |operator: &str| {
            let operands = split(words, operator);
            (operands.len() > 1).then(|| operands.into_iter().map(|operand| self.satisfies_if(operand)))
        };
        match *words {
            _ if let Some(values) = values("||") => any(values),
            _ if let Some(values) = values("&&") => all(values),
            ["!", ref operand @ ..] => self.satisfies_if(operand).map(|value| !value),
            ["defined", name] | ["defined", "(", name, ")"] | [name] => self.defines(name),
            ["(", ref inner @ .., ")"] if split(inner, ")").len() == 1 => self.satisfies_if(inner),
            _ => None,
        }
    }

    /// The value of what is inside `cfg(...)`.
    pub(crate) fn satisfies_cfg(self, words: &[&str]) -> Option<bool> {
        let values = |list| split(list, ",").into_iter().filter(|it| !it.is_empty()).map(|it| self.satisfies_cfg(it));
        match *words {
            _ if words.len() > MOST_WORDS => None,
            ["any", "(", ref list @ .., ")"] => any(values(list)),
            ["all", "(", ref list @ .., ")"] => all(values(list)),
            ["not", "(", ref list @ .., ")"] => all(values(list)).map(|value| !value),
            ["unix"] | ["target_family", "=", "\"unix\""] => Some(self == System::Linux),
            ["windows"] | ["target_family", "=", "\"windows\""] => Some(self == System::Windows),
            ["target_os", "=", name] => Some(System::named(name.trim_matches('"')) == Some(self)),
            _ => None,
        }
    }
}

/// At each `separator` that is outside parentheses.
fn split<'a>(words: &'a [&'a str], separator: &str) -> Vec<&'a [&'a str]> {
    let mut depth = 0;
    let parts = words.split(|&word| {
        let is_separator = depth == 0 && word == separator;
        depth += i32::from(word == "(") - i32::from(word == ")");
        is_separator
    });
    parts.collect()
}

pub(crate) fn any(values: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let rank = |value: &Option<bool>| value.map_or(1, |value| 2 * u8::from(value));
    values.into_iter().max_by_key(rank).unwrap_or(Some(false))
}

pub(crate) fn all(values: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    any(values.into_iter().map(|value| value.map(|value| !value))).map(|value| !value)
}

#[cfg(test)]
mod tests {
    use super::System::{Linux, Windows};

    #[test]
    fn only_what_the_system_settles_is_settled() {
        for (condition, on_linux, on_windows) in [
            ("defined ( _WIN32 )", Some(false), Some(true)),
            ("! defined _WIN32 && ! defined ( __APPLE__ )", Some(true), Some(false)),
            ("__linux__ || FEATURE", Some(true), None),
            ("( __linux__ && FEATURE ) || _MSC_VER", None, None),
            ("( __linux__ || X ) == ( X || __linux__ )", None, None),
            ("__linux__ || X ? 0 : 1", None, None),
            ("__GNUC__ > 20", None, None),
        ] {
            let words = Vec::from_iter(condition.split(' '));
            assert_eq!([Linux, Windows].map(|it| it.satisfies_if(&words)), [on_linux, on_windows], "{condition}");
        }
        for (condition, on_linux, on_windows) in [
            ("not ( windows )", Some(true), Some(false)),
            ("all ( unix , feature = \"a\" , )", None, Some(false)),
            ("any ( target_os = \"macos\" , target_os = \"linux\" )", Some(true), Some(false)),
        ] {
            let words = Vec::from_iter(condition.split(' '));
            assert_eq!([Linux, Windows].map(|it| it.satisfies_cfg(&words)), [on_linux, on_windows], "{condition}");
        }
    }
}
