//! Lines that gcov counts though DWARF gives them no code: `case` labels, and the line that names a function whose
//! body opens further down. Each heads a line that has code, and ran if that did.

/// How far a heading may be from its code.
const MAX_DISTANCE: usize = 40;

/// Each label with the line that it heads. Labels in a row count as one, on the first.
pub fn labels(text: &[&str], has_code: impl Fn(u32) -> bool) -> Vec<(u32, u32)> {
    let mut found: Vec<(u32, u32)> = Vec::new();
    for (index, label) in (0..text.len()).zip(1..).filter(|&(index, _)| is_label(text[index])) {
        if has_code(label) || found.last().is_some_and(|last| label < last.1) {
            continue;
        }
        let mut below = text[index + 1..].iter().zip(label + 1..).take(MAX_DISTANCE);
        let next = below.find(|&(line, number)| has_code(number) || !(is_label(line) || does_nothing(line)));
        found.extend(next.map(|next| (label, next.1)).filter(|found| has_code(found.1)));
    }
    found
}

/// The line that names the function whose code starts at line `start`, if that is an earlier one.
pub fn signature(text: &[&str], start: u32) -> Option<u32> {
    let above = text.get(..start as usize)?.iter().zip(1..start + 1).rev().take(MAX_DISTANCE);
    let mut unopened = 0;
    for (line, number) in above.map(|(line, number)| (without_comment(line), number)) {
        if number == start && line == "{" {
            continue;
        }
        unopened += line.matches(')').count() as isize - line.matches('(').count() as isize;
        if unopened <= 0 {
            return (number != start && line.contains('(') && !line.ends_with(';')).then_some(number);
        }
    }
    None
}

fn is_label(line: &str) -> bool {
    let line = line.trim_ascii_start();
    (line.starts_with("case ") || line.starts_with("default"))
        && without_comment(line).trim_end_matches(['{', ' ']).ends_with(':')
}

/// Blank, a comment or a plain declaration.
fn does_nothing(line: &str) -> bool {
    let line = without_comment(line);
    let leaves = ["break", "continue", "return", "goto", "case"].iter().any(|word| line.contains(word));
    line.starts_with('*') || !leaves && !line.contains(['(', '}', '#', '='])
}

fn without_comment(line: &str) -> &str {
    let end = [line.find("//"), line.find("/*")].into_iter().flatten().min();
    line[..end.unwrap_or(line.len())].trim_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_heads_only_its_own_code() {
        let text = [
            "case 1:",
            "case 2: { /* both */",
            "int i;",
            "f();",
            "case 3:",
            "break;",
            "default:",
            "g();",
            "case 4: h();",
        ];
        assert_eq!(labels(&text, |line| [4, 8, 9].contains(&line)), [(1, 4), (7, 8)]);
    }

    #[test]
    fn a_signature_starts_where_its_parameters_open() {
        let text = ["int f(", "void (*g)(int), /* :) */", "){", "int h(void)", "{", "int i(void) {", "j();", "{"];
        assert_eq!([3, 5, 6, 8, 99].map(|start| signature(&text, start)), [Some(1), Some(4), None, None, None]);
    }
}
