//! What the analysis needs from a binary.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction};
use tapline_binary::{Binary, DebugInfo};
use tapline_core::{Bitness, Rva};

pub trait Code: Sync {
    fn bitness(&self) -> Bitness;
    fn linked_base(&self) -> u64;
    fn bytes_at(&self, rva: Rva) -> &[u8];
    fn pointer_at(&self, rva: Rva) -> Option<Rva>;
    fn callee_name(&self, rva: Rva) -> Option<&str>;
    /// Whether it may use Microsoft's exception handling, which enters functions at places that no table of ours lists.
    fn has_funclets(&self) -> bool;

    /// Empty unless the file has all of `range`.
    fn bytes(&self, range: &Range<Rva>) -> &[u8] {
        self.bytes_at(range.start).get(..(range.end - range.start) as usize).unwrap_or_default()
    }

    /// Instructions are decoded at their linked addresses, so that relative and absolute operands can be compared.
    fn decoder(&self, rva: Rva) -> Decoder<'_> {
        let ip = self.linked_base().wrapping_add(rva.0.into());
        Decoder::with_ip(self.bitness().bits(), self.bytes_at(rva), ip, DecoderOptions::NONE)
    }

    fn instruction_at(&self, rva: Rva) -> Instruction {
        self.decoder(rva).decode()
    }

    /// What lies outside the image comes out as a place that has no bytes.
    fn rva_of(&self, linked_address: u64) -> Rva {
        Rva(u32::try_from(linked_address.wrapping_sub(self.linked_base())).unwrap_or(u32::MAX))
    }
}

impl Code for Binary {
    fn bitness(&self) -> Bitness {
        self.bitness()
    }

    fn linked_base(&self) -> u64 {
        self.linked_base()
    }

    fn bytes_at(&self, rva: Rva) -> &[u8] {
        self.bytes_at(rva)
    }

    fn pointer_at(&self, rva: Rva) -> Option<Rva> {
        self.pointer_at(rva)
    }

    fn callee_name(&self, rva: Rva) -> Option<&str> {
        self.callee_name(rva)
    }

    fn has_funclets(&self) -> bool {
        matches!(self.debug_info(), Some(DebugInfo::Pdb(_)))
    }
}
