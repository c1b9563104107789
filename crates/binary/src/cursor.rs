//! Reads little-endian fields from untrusted bytes. `None` means that they ran out.

use std::ffi::CStr;

use tapline_core::Rva;

#[derive(Clone, Copy, Default)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn at(bytes: &'a [u8], offset: u32) -> Cursor<'a> {
        Cursor(bytes.get(offset as usize..).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, count: usize) -> Option<Cursor<'a>> {
        self.0.split_off(..count).map(Cursor)
    }

    pub fn skip(&mut self, count: usize) -> Option<&mut Self> {
        self.take(count)?;
        Some(self)
    }

    /// Moves on to a multiple of four, after an item of `size` bytes. The last item may lack its padding.
    pub fn skip_padding(&mut self, size: usize) {
        self.0 = self.0.get(size.next_multiple_of(4) - size..).unwrap_or_default();
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.0.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn rva(&mut self) -> Option<Rva> {
        self.u32().map(Rva)
    }

    /// Up to a zero, which is skipped.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let string = CStr::from_bytes_until_nul(self.0).ok()?.to_bytes();
        self.skip(string.len() + 1)?;
        Some(string)
    }

    pub fn str(&mut self) -> Option<&'a str> {
        str::from_utf8(self.string()?).ok()
    }
}
