//! Lines and frames, compared with what LLVM's and GNU's tools read.

use std::collections::BTreeSet;

use super::*;

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap()
}

fn assert_frames_agree(program: &Artifact, step: usize) {
    let binary = open(&program.path);
    let table = binary.line_table(&|file| !file.path.contains("mingw"));
    // A function with no prologue starts with two rows. In a PDB LLVM takes the first, though the code is the second's.
    let rows = table.functions.iter().flat_map(|function| function.rows.iter().filter(|row| row.rva != function.entry));
    let rows = rows.filter(|row| row.place.is_some());
    let addresses: Vec<_> = rows.step_by(step).map(|row| row.rva).collect();
    let input: String =
        addresses.iter().map(|rva| format!("{:#x}\n", binary.linked_base() + u64::from(rva.0))).collect();
    let oracle =
        System::HOST.command("llvm-symbolizer-19").args(["--output-style=JSON", "--obj"]).arg(program).stdin(input);
    let answers = oracle.run().exits(0).stdout;

    let mut inlined = 0;
    for (rva, answer) in addresses.iter().zip(answers.lines()) {
        let answer: serde_json::Value = serde_json::from_str(answer).unwrap();
        let theirs = answer["Symbol"].as_array().unwrap().iter().filter(|frame| frame["Line"] != 0);
        let theirs: Vec<_> = theirs
            .map(|frame| format!("{}:{}", file_name(frame["FileName"].as_str().unwrap()), frame["Line"]))
            .collect();
        let frames = binary.symbolize(*rva);
        let ours =
            frames.iter().filter_map(|frame| Some(format!("{}:{}", file_name(frame.file.as_ref()?), frame.line?)));
        assert_eq!(ours.collect::<Vec<_>>(), theirs, "at {rva}");
        inlined += frames.len() - 1;
    }
    assert!(inlined > 0 && answers.lines().count() == addresses.len());
}

per_toolchain!(frames_agree_with_llvm_symbolizer, [Gcc, Clang, Pdb64, Pdb32, Dwarf64, Dwarf32], |toolchain| {
    // It would ignore the PDB for the DWARF that MinGW's libraries bring.
    let flags = if matches!(toolchain, Pdb64 | Pdb32) { "-O2 -Wl,--strip-debug" } else { "-O2" };
    assert_frames_agree(&shop(toolchain, flags), 1);
});

#[test]
fn lua_s_frames_agree_with_llvm_symbolizer() {
    assert_frames_agree(&Upstream::Lua.program(Gcc, "-O2"), 23);
}

fn rows(binary: &Binary) -> BTreeSet<(String, u32, u32)> {
    let table = binary.line_table(&|_| true);
    let rows = table.functions.iter().flat_map(|function| &function.rows);
    rows.filter_map(|row| {
        row.place.map(|Place { file, line }| (file_name(&table.files[file as usize].path).to_owned(), line, row.rva.0))
    })
    .collect()
}

#[test]
fn lua_s_rows_are_those_of_readelf() {
    let lua = Upstream::Lua.program(Gcc, "-O0");
    let dump = tool(&Scratch::new(), &format!("readelf -W --debug-dump=decodedline {}", lua.path.display()));
    let row = |line: &str| {
        let [file, number, address, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some((file.to_owned(), number.parse().ok()?, u32::from_str_radix(address.strip_prefix("0x")?, 16).ok()?))
    };
    let theirs: BTreeSet<_> = dump.lines().filter_map(row).collect();
    assert!(theirs.len() > 10_000);
    let differing: Vec<_> = rows(&open(&lua.path)).symmetric_difference(&theirs).take(10).cloned().collect();
    assert!(differing.is_empty(), "{differing:?}");
}

per_toolchain!(rows_are_those_of_llvm_pdbutil, [Pdb64, Pdb32], |toolchain| {
    let program = toolchain.compile("symbols/dropped.c", "");
    let dump =
        tool(&Scratch::new(), &format!("llvm-pdbutil-19 dump -l {}", program.path.with_extension("pdb").display()));
    // Rows read `line offset !`, with offsets in the first section.
    let words: Vec<_> = dump.split_whitespace().collect();
    let row = |words: &[&str]| Some((words[0].parse().ok()?, 0x1000 + u32::from_str_radix(words[1], 16).ok()?));
    let theirs: BTreeSet<(u32, u32)> = words.windows(3).filter(|words| words[2] == "!").filter_map(row).collect();
    let ours = rows(&open(&program.path)).into_iter().filter(|(file, ..)| file == "dropped.c");
    assert!(theirs.len() > 5, "{dump}");
    assert_eq!(ours.map(|(_, line, rva)| (line, rva)).collect::<BTreeSet<_>>(), theirs);
});
