//! Folded stacks, the input of flame graph tools: `kind;outermost;...;allocator bytes`.

use std::collections::BTreeMap;

use tapline_core::text::printable;
use tapline_model::{Amount, Leaks};

pub fn write(leaks: &Leaks) -> Vec<u8> {
    let mut stacks = BTreeMap::<String, Amount>::new();
    for site in &leaks.sites {
        let mut names = vec![site.kind.to_string()];
        names.extend(site.frames.iter().rev().map(|frame| frame.name()));
        names.extend((!site.allocator.is_empty()).then(|| site.allocator.clone()));
        // Rust's array types put the format's separator into names.
        let names: Vec<_> = names.iter().map(|name| printable(name).replace(';', ":")).collect();
        *stacks.entry(names.join(";")).or_default() += site.amount();
    }
    stacks.iter().map(|(stack, amount)| format!("{stack} {}\n", amount.bytes)).collect::<String>().into_bytes()
}
