//! Finds where exceptions enter functions.

mod lsda;
mod msvc;

use rayon::prelude::*;
use tapline_core::Rva;

use crate::Function;
use crate::module::Module;
use crate::ranges::RangeMap;
use crate::unwind::Handler;

/// For each of `functions`, its landing pads in address order.
pub fn landing_pads(module: &Module, functions: &[Function]) -> Vec<Vec<Rva>> {
    let named_by = |function: &Function| {
        let extents = function.ranges.iter().flat_map(|range| module.extents().overlapping(range.clone()));
        let mut pads = Vec::new();
        // What is read before a table turns out corrupt still counts.
        for (_, extent) in extents.filter(|(range, extent)| range.start == extent.function) {
            match extent.handler {
                Some(Handler::Lsda(table)) => lsda::read(&module.image, extent.function, table, &mut pads),
                Some(Handler::Seh { routine, data }) => match module.symbols().callee_name(&module.image, routine) {
                    Some(name) if name.contains("_personality_") => {
                        lsda::read(&module.image, extent.function, data, &mut pads)
                    }
                    Some(name) => msvc::read(module, name, extent.function, data, &mut pads),
                    None => None,
                },
                None => None,
            };
        }
        msvc::read_registered(module, function, &mut pads);
        pads
    };
    let pads: Vec<Rva> = functions.par_iter().flat_map_iter(named_by).collect();

    // A pad need not lie in the function whose table names it: MSVC makes handlers into functions of their own.
    let owners = functions
        .iter()
        .enumerate()
        .flat_map(|(index, function)| function.ranges.iter().map(move |range| (range.clone(), index)));
    let owners: RangeMap<usize> = owners.collect();
    let mut by_function = vec![Vec::new(); functions.len()];
    for pad in pads {
        if let Some(&(_, owner)) = owners.at(pad) {
            by_function[owner].push(pad);
        }
    }
    for pads in &mut by_function {
        pads.sort_unstable();
        pads.dedup();
    }
    by_function
}
