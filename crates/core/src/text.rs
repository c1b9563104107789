//! Text that comes from users' files or from a target.

use std::borrow::Cow;
use std::io;
use std::path::Path;

pub use encoding_rs::Encoding;

/// Decodes by the byte order mark, else as `encoding`, else as UTF-8.
pub fn decode<'a>(bytes: &'a [u8], encoding: Option<&'static Encoding>) -> Cow<'a, str> {
    encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes).0
}

pub fn read(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<String> {
    Ok(decode(&std::fs::read(path)?, encoding).into_owned())
}

/// Spells out control characters, which a terminal would obey.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_outranks_the_given_encoding() {
        assert_eq!(decode(b"\xff\xfeh\0i\0", Encoding::for_label(b"gbk")), "hi");
        assert_eq!(decode(b"\xef\xbb\xbfhi", None), "hi");
    }

    #[test]
    fn escape_sequences_stay_text() {
        assert_eq!(printable("é\x1b[2J\n"), "é\\u{1b}[2J\\n");
    }
}
