//! Source files, as they are on this machine now.

use std::hash::Hasher;
use std::io::{self, Read};

use bstr::ByteSlice;
use tapline_core::text::{self, Encoding};
use twox_hash::XxHash64;

/// A larger source is not shown.
const MAX_BYTES: u64 = 64 << 20;

/// Tells whether a source has changed. A byte order mark, UTF-16 and CRLF line ends make no difference.
pub fn checksum(bytes: &[u8]) -> String {
    let mut hasher = XxHash64::with_seed(0);
    text::decode(bytes, None).as_bytes().split_str("\r").for_each(|piece| hasher.write(piece));
    format!("{:016x}", hasher.finish())
}

pub struct Source {
    pub text: String,
    pub checksum: String,
}

impl Source {
    pub fn read(path: &str, encoding: Option<&'static Encoding>) -> io::Result<Source> {
        let bytes = read_bytes(path)?;
        Ok(Source { text: text::decode(&bytes, encoding).into_owned(), checksum: checksum(&bytes) })
    }
}

pub fn read_bytes(path: &str) -> io::Result<Vec<u8>> {
    // Debug information can name anything, such as `/dev/stdin`, and reading that would never end.
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > MAX_BYTES {
        return Err(io::Error::other(format!("larger than {} MiB", MAX_BYTES >> 20)));
    }
    // The files in `/proc` pass for regular and empty, yet tell secrets such as the environment, or never end.
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    std::fs::File::open(path)?.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_follows_the_text_and_not_how_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}é;\r\nb;\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(checksum(&utf16), checksum("é;\nb;\n".as_bytes()));
        assert_ne!(checksum(&utf16), checksum("é;b;\n".as_bytes()));
    }

    #[cfg(unix)]
    #[test]
    fn only_what_is_stored_in_a_file_is_a_source() {
        assert!(Source::read("/dev/zero", None).is_err());
        assert_eq!(Source::read("/proc/self/status", None).unwrap().text, "");
    }
}
