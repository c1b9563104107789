//! COM's private allocator, whose methods have no exported names.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind};
use tapline_binary::Binary;
use tapline_core::Rva;

pub const ACCESSOR: &str = "CoGetMalloc";
/// `IMalloc`'s methods after `IUnknown`'s three, by the names that the table of allocators has for them.
pub const METHODS: [&str; 3] = ["CRetailMalloc_Alloc", "CRetailMalloc_Realloc", "CRetailMalloc_Free"];
const METHOD_COUNT: u32 = 9;
const MAX_INSTRUCTIONS: usize = 64;

/// `CoGetMalloc` mentions the allocator object, or a variable that points at it. Either leads to its vtable.
pub fn methods(binary: &Binary, accessor: Rva) -> Option<[Rva; 3]> {
    let ip = binary.linked_base() + u64::from(accessor.0);
    let decoder = Decoder::with_ip(binary.bitness().bits(), binary.bytes_at(accessor), ip, DecoderOptions::NONE);
    let end = binary.function_range(accessor).map(|range| binary.linked_base() + u64::from(range.end.0));
    let inside = |instruction: &Instruction| match end {
        Some(end) => instruction.ip() < end,
        None => instruction.flow_control() != FlowControl::Return,
    };
    let mentioned = decoder.into_iter().take(MAX_INSTRUCTIONS).take_while(inside).flat_map(addresses);
    let mut vtables: Vec<Rva> = mentioned
        .filter_map(|address| in_image(binary, address))
        .filter_map(|variable| {
            let object = binary.pointer_at(variable)?;
            [Some(object), binary.pointer_at(object)].into_iter().flatten().find(|table| is_vtable(binary, *table))
        })
        .collect();
    vtables.dedup();
    let [vtable] = vtables[..] else { return None };
    Some([method(binary, vtable, 3)?, method(binary, vtable, 4)?, method(binary, vtable, 5)?])
}

fn addresses(instruction: Instruction) -> Vec<u64> {
    let operand = |kind| match kind {
        OpKind::Memory => Some(instruction.memory_displacement64()),
        OpKind::Immediate32 => Some(instruction.immediate32().into()),
        _ => None,
    };
    instruction.op_kinds().filter_map(operand).collect()
}

fn in_image(binary: &Binary, address: u64) -> Option<Rva> {
    u32::try_from(address.checked_sub(binary.linked_base())?).ok().map(Rva)
}

fn method(binary: &Binary, vtable: Rva, index: u32) -> Option<Rva> {
    let target = binary.pointer_at(vtable + index * binary.bitness().pointer_size() as u32)?;
    binary.code_ranges().iter().any(|code| code.contains(&target)).then_some(target)
}

fn is_vtable(binary: &Binary, table: Rva) -> bool {
    (0..METHOD_COUNT).all(|index| method(binary, table, index).is_some())
}
