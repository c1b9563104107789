//! Plain numbers and text from [`Bytes`]. Reading a whole struct would need an `unsafe impl` of `Pod` for each.

use object::{Bytes, LittleEndian as LE, U16, U32};

pub trait Fields<'a> {
    fn u16(&mut self) -> Option<u16>;
    fn u32s<const N: usize>(&mut self) -> Option<[u32; N]>;
    /// Up to a zero, which is skipped.
    fn str(&mut self) -> Option<&'a str>;
    /// Moves on to a multiple of four, after an item of `size` bytes. The last item may lack its padding.
    fn skip_padding(&mut self, size: usize);

    fn u32(&mut self) -> Option<u32> {
        self.u32s().map(|[value]| value)
    }
}

impl<'a> Fields<'a> for Bytes<'a> {
    fn u16(&mut self) -> Option<u16> {
        Some(self.read::<U16<LE>>().ok()?.get(LE))
    }

    fn u32s<const N: usize>(&mut self) -> Option<[u32; N]> {
        Some(self.read::<[U32<LE>; N]>().ok()?.map(|value| value.get(LE)))
    }

    fn str(&mut self) -> Option<&'a str> {
        str::from_utf8(self.read_string().ok()?).ok()
    }

    fn skip_padding(&mut self, size: usize) {
        _ = self.skip(size.next_multiple_of(4) - size);
    }
}
