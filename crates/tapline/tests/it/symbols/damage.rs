//! Truncated and corrupt files give errors and gaps, never a panic.

use std::{env, fs};

use super::*;

/// Asks for everything, and returns whether anything was found wanting.
fn exercise(path: &Path) -> bool {
    let Ok(binary) = library(&[]).open_path(path) else { return true };
    let table = binary.line_table(&|_| true);
    let symbols = binary.symbols(&|_| true);
    let rows = table.functions.iter().flat_map(|function| &function.rows).map(|row| row.rva).take(100);
    for rva in rows.chain(symbols.iter().map(|symbol| symbol.rva).take(50)).chain([Rva(0), Rva(u32::MAX)]) {
        assert!(!binary.symbolize(rva).is_empty());
        _ = (binary.callee_name(rva), binary.function_range(rva), binary.pointer_at(rva));
    }
    for function in &table.functions {
        assert!(function.rows.is_sorted_by_key(|row| row.rva));
        assert!(function.rows.iter().all(|row| function.ranges.iter().any(|range| range.contains(&row.rva))));
    }
    assert!(binary.unwind_rows().is_sorted_by(|a, b| a.start < b.start));
    !binary.gaps().is_empty()
}

/// Damages `victim` in seeded ways. `TAPLINE_MUTATIONS` sets how many.
fn mutate(binary: &Path, victim: &Path) {
    let original = fs::read(victim).unwrap();
    // Most of a file is padding, and the fields that matter are seldom zero throughout.
    let targets: Vec<_> = (0..original.len() - 8).filter(|&at| original[at..][..4] != [0; 4]).collect();
    let rounds = env::var("TAPLINE_MUTATIONS").map_or(150, |count| count.parse().unwrap());
    let mut noticed = 0;
    for seed in 1..=rounds {
        let mut state: u64 = seed;
        let mut random = |limit: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % limit
        };
        let mut bytes = original.clone();
        for _ in 0..1 << random(6) {
            let at = targets[random(targets.len())];
            match random(4) {
                0 => {
                    bytes[at..][..4].copy_from_slice(&[u32::MAX, 0x7FFF_FFFF, 0x8000_0000, 0][random(4)].to_le_bytes())
                }
                1 => bytes[at] ^= 1 << random(8),
                _ => bytes[at] = random(256) as u8,
            }
        }
        bytes.truncate(if seed % 16 == 0 { random(original.len()) } else { original.len() });
        fs::remove_file(victim).unwrap();
        fs::write(victim, bytes).unwrap();
        noticed += u64::from(exercise(binary));
    }
    assert!(noticed > rounds / 20 && noticed < rounds, "{noticed} of {rounds}");
}

#[test]
fn mutated_elf() {
    for flags in ["-O2", "-gz=zlib"] {
        let scratch = Scratch::new();
        let program = shop(Gcc, flags).copy_to(&scratch);
        mutate(&program.path, &program.path);
    }
}

#[test]
fn mutated_pe_and_pdb() {
    for (machine, victim) in [("x86_64", "app.exe"), ("i686", "app.exe"), ("x86_64", "app.pdb")] {
        let scratch = Scratch::new();
        let flags = if victim == "app.pdb" { "-O2" } else { "-O0 /export:main" };
        mutate(&for_microsoft(&scratch, machine, "pads.cpp", flags), &scratch.join(victim));
    }
}

#[test]
fn a_file_cut_short_while_in_use_is_reported() {
    let scratch = Scratch::new();
    let program = shop(Gcc, "").copy_to(&scratch);
    let binary = open(&program.path);
    fs::write(&program.path, "").unwrap();
    assert!(own_lines(&binary).functions.is_empty());
    assert!(gaps(&binary).contains("overwritten during the run"), "{}", gaps(&binary));
}

#[test]
fn what_is_no_executable_is_refused_by_name() {
    let scratch = Scratch::new();
    let whole = fs::read(shop(Gcc, "").path).unwrap();
    let arm = [&whole[..18], &[183], &whole[19..]].concat();
    for (bytes, problem) in [
        (&b""[..], "not an ELF or PE"),
        (b"#!/bin/sh\n", "not an ELF or PE"),
        (&whole[..100], "truncated"),
        (&arm, "Aarch64"),
    ] {
        let error = library(&[]).open_path(&scratch.write("input", bytes)).err().unwrap().to_string();
        assert!(error.contains("input: ") && error.contains(problem), "{error}");
    }
    tool(&scratch, "mkfifo pipe");
    assert!(library(&[]).open_path(&scratch.join("pipe")).is_err());
}
