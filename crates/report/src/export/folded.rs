//! Folded stacks, the input of flame graph tools: `kind;outermost;...;allocator bytes`.

use std::collections::BTreeMap;

use tapline_core::text::printable;
use tapline_model::{Amount, FrameTable, Leaks};

pub fn write(leaks: &Leaks) -> Vec<u8> {
    // Rust's array types put the format's separator into names.
    let escape = |name: &str| printable(name).replace(';', ":");
    let mut frames = FrameTable::from_iter(leaks.frames());
    let frame_names: Vec<String> = frames.iter().map(|frame| escape(&frame.name())).collect();
    let mut stacks = BTreeMap::<String, Amount>::new();
    for site in &leaks.sites {
        let allocator = escape(&site.allocator);
        let mut names = vec![site.kind.name()];
        names.extend(site.frames.iter().rev().map(|frame| &*frame_names[frames.index(frame)]));
        names.extend((!allocator.is_empty()).then_some(&*allocator));
        *stacks.entry(names.join(";")).or_default() += site.amount();
    }
    stacks.iter().map(|(stack, amount)| format!("{stack} {}\n", amount.bytes)).collect::<String>().into_bytes()
}
