//! `case` labels, which gcov counts though DWARF gives them no code. Each heads a line that has code, and ran if that
//! did.

/// How far a label may be from its code.
const MAX_DISTANCE: usize = 40;

/// For each label its line, and the last that may hold its code.
pub struct Labels(Vec<(u32, u32)>);

impl Labels {
    pub fn new(text: &str) -> Labels {
        let text = Vec::from_iter(text.lines());
        let reach = |(index, label): (usize, u32)| {
            let idle =
                text[index + 1..].iter().take(MAX_DISTANCE).take_while(|line| is_label(line) || does_nothing(line));
            (label, label + 1 + idle.count() as u32)
        };
        Labels((0..text.len()).zip(1..).filter(|&(index, _)| is_label(text[index])).map(reach).collect())
    }

    /// Each label with the line that it heads. Labels in a row count as one, on the first.
    pub fn heading(&self, has_code: impl Fn(u32) -> bool) -> Vec<(u32, u32)> {
        let mut found: Vec<(u32, u32)> = Vec::new();
        for &(label, last) in &self.0 {
            if !has_code(label) && found.last().is_none_or(|earlier| label >= earlier.1) {
                found.extend((label + 1..=last).find(|&line| has_code(line)).map(|line| (label, line)));
            }
        }
        found
    }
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
        assert_eq!(Labels::new(&text.join("\n")).heading(|line| [4, 8, 9].contains(&line)), [(1, 4), (7, 8)]);
    }
}
