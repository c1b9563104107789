//! A Windows command line is one string, which each program splits for itself. These are the C runtime's rules.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;

pub fn split(line: &[u16]) -> Vec<OsString> {
    words(line).into_iter().map(|(_, word)| word).collect()
}

/// The end of `line` that spells `arguments`, if it does end in them.
pub fn spelling(line: &[u16], arguments: &[OsString]) -> Option<OsString> {
    let words = words(line);
    let tail = &words[words.len().checked_sub(arguments.len())?..];
    let start = tail.first()?.0;
    tail.iter().map(|(_, word)| word).eq(arguments).then(|| OsString::from_wide(&line[start..]))
}

/// Each word, and where it starts.
fn words(line: &[u16]) -> Vec<(usize, OsString)> {
    let is_blank = |unit: u16| unit == u16::from(b' ') || unit == u16::from(b'\t');
    let mut words = Vec::new();
    let mut at = 0;
    while let Some(start) = (at..line.len()).find(|&index| !is_blank(line[index])) {
        // The program's name knows no escapes.
        let has_escapes = !words.is_empty();
        let (mut word, mut is_quoted, mut backslashes) = (Vec::new(), false, 0);
        at = start;
        while let Some(&unit) = line.get(at).filter(|&&unit| is_quoted || !is_blank(unit)) {
            at += 1;
            if unit != QUOTE {
                backslashes = if unit == BACKSLASH && has_escapes { backslashes + 1 } else { 0 };
                word.push(unit);
                continue;
            }
            word.truncate(word.len() - usize::div_ceil(backslashes, 2));
            if backslashes % 2 == 1 {
                word.push(QUOTE);
            } else if has_escapes && is_quoted && line.get(at) == Some(&QUOTE) {
                word.push(QUOTE);
                at += 1;
            } else {
                is_quoted = !is_quoted;
            }
            backslashes = 0;
        }
        words.push((start, OsString::from_wide(&word)));
    }
    words
}
