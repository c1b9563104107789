//! Text that comes from users' files or from a target.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use encoding_rs::Encoding;

/// Decodes by the byte order mark, else as `encoding`, else as UTF-8.
pub fn decode<'a>(bytes: &'a [u8], encoding: Option<&'static Encoding>) -> Cow<'a, str> {
    encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes).0
}

/// Reads a file or a pipe of at most `max_mib` MiB.
pub fn read(path: &Path, max_mib: u64) -> io::Result<String> {
    let file = File::open(path)?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > max_mib << 20) {
        return Err(too_large(max_mib));
    }
    read_stream(file, max_mib)
}

/// As [`read`], from what is already open.
pub fn read_stream(stream: impl Read, max_mib: u64) -> io::Result<String> {
    let (mut bytes, max_bytes) = (Vec::new(), max_mib << 20);
    if stream.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(too_large(max_mib));
    }
    Ok(decode(&bytes, None).into_owned())
}

fn too_large(max_mib: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {max_mib} MiB"))
}

/// Spells out the characters that a terminal or an editor would obey rather than show.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if is_command(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Besides the controls, Unicode's line breaks and its marks of direction, which can reorder the rest of a line.
fn is_command(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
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

    #[test]
    fn a_name_cannot_reverse_the_line_that_it_is_on() {
        assert_eq!(printable("שם\u{202e}a\u{2067}"), "שם\\u{202e}a\\u{2067}");
    }

    #[cfg(unix)]
    #[test]
    fn endless_text_is_refused() {
        assert_eq!(read(Path::new("/dev/zero"), 1).unwrap_err().to_string(), "it is over the limit of 1 MiB");
    }
}
