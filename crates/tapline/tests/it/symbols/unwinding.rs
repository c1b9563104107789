//! Unwind rows, read from unwind data and worked out without it.

use tapline_binary::UnwindRule;

use super::*;

fn rule_at(binary: &Binary, rva: Rva) -> UnwindRule {
    let rows = binary.unwind_rows();
    rows[..rows.partition_point(|row| row.start <= rva)].last().map_or(UnwindRule::Unknown, |row| row.rule)
}

#[cfg(unix)]
#[test]
fn lua_s_rows_are_those_of_readelf() {
    let lua = Upstream::Lua.program(Gcc, "-O2");
    let binary = open(&lua.path);
    let dump = tool(&Scratch::new(), &format!("readelf --debug-dump=frames-interp {}", lua.path.display()));
    let (mut fp_column, mut compared) = (None, 0);
    for words in dump.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|words| words.len() > 2) {
        if words[0] == "LOC" {
            fp_column = words.iter().position(|&word| word == "rbp");
        }
        let (Ok(address @ 1..), Some((base, offset))) = (u32::from_str_radix(words[0], 16), words[1].split_once('+'))
        else {
            continue;
        };
        let (offset, saved_fp) =
            (offset.parse().unwrap(), fp_column.and_then(|column| words[column][1..].parse().ok()));
        let expected = match base {
            _ if words.last() == Some(&"u") => UnwindRule::Outermost,
            "rsp" => UnwindRule::FromSp { offset, saved_fp },
            _ => UnwindRule::FromFp { offset, saved_fp },
        };
        assert_eq!(rule_at(&binary, Rva(address)), expected, "{words:?}");
        compared += 1;
    }
    assert!(compared > 3000);
    assert!(binary.unwind_rows().is_sorted_by(|a, b| a.start < b.start && a.rule != b.rule));
}

/// Takes the names and the unwind data from a program, and compares the rules at each call with those before.
#[cfg(unix)]
fn assert_inference_agrees(program: &Artifact, percent_unknown: usize, hide: impl Fn(&mut Vec<u8>)) {
    let scratch = Scratch::new();
    tool(&scratch, &format!("llvm-strip-19 {} -o stripped", program.path.display()));
    let mut bytes = std::fs::read(scratch.join("stripped")).unwrap();
    hide(&mut bytes);
    let (whole, bare) = (open(&program.path), open(&scratch.write("bare", bytes)));
    assert_ne!(whole.unwind_rows(), bare.unwind_rows());

    let listing = tool(&scratch, "llvm-objdump-19 -d --no-show-raw-insn stripped");
    let calls = listing.lines().filter(|line| line.contains("\tcall")).map(|line| {
        let address = u64::from_str_radix(line.split(':').next().unwrap().trim(), 16).unwrap();
        Rva((address - whole.linked_base()) as u32)
    });
    let (mut right, mut unknown, mut wrong) = (0, 0, Vec::new());
    for call in calls {
        match (rule_at(&whole, call), rule_at(&bare, call)) {
            (UnwindRule::Unknown | UnwindRule::Outermost, _) => {}
            (known, inferred) if known == inferred => right += 1,
            // Where the frame pointer is chained, either register will do.
            (UnwindRule::FromSp { saved_fp: known, .. }, UnwindRule::FromFp { saved_fp, .. }) if known == saved_fp => {
                right += 1
            }
            (UnwindRule::FromFp { saved_fp: known, .. }, UnwindRule::FromSp { saved_fp, .. }) if known == saved_fp => {
                right += 1
            }
            // A realigned frame is taken for a chained one, which is what trying the frame pointer would do.
            (UnwindRule::ThroughFp { .. }, UnwindRule::FromFp { offset: 8, .. }) | (_, UnwindRule::Unknown) => {
                unknown += 1
            }
            rules => wrong.push((call, rules)),
        }
    }
    println!("{right} right, {unknown} unknown, {} wrong", wrong.len());
    assert!(
        right > 300 && unknown * 100 <= percent_unknown * right && wrong.len() * 200 < right,
        "{right}, {unknown}, {wrong:?}"
    );
}

#[cfg(unix)]
fn overwrite(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    let starts: Vec<_> = (0..bytes.len()).filter(|&start| bytes[start..].starts_with(old)).collect();
    starts.into_iter().for_each(|start| bytes[start..][..new.len()].copy_from_slice(new));
}

#[cfg(unix)]
#[test]
fn inference_agrees_with_eh_frame() {
    assert_inference_agrees(&Upstream::Lua.program(Gcc, "-O2"), 5, |bytes| {
        overwrite(bytes, b".eh_frame", b".no");
        // PT_GNU_EH_FRAME
        overwrite(bytes, b"\x50\xe5\x74\x64", &[0; 4]);
    });
}

#[cfg(unix)]
#[test]
fn inference_agrees_with_eh_frame_in_32_bits() {
    // How much an import pops can only be guessed, so more is left open here.
    assert_inference_agrees(&Dwarf32.compile("symbols/pads.cpp", ""), 12, |bytes| {
        overwrite(bytes, b".eh_fram", b".no")
    });
}

#[cfg(unix)]
#[test]
fn inference_agrees_with_pdata() {
    assert_inference_agrees(&Dwarf64.compile("symbols/pads.cpp", ""), 5, |bytes| {
        let header = usize::from(bytes[0x3C]);
        // The entry for exceptions in the data directory.
        bytes[header + 160..][..8].fill(0);
    });
}

fn assert_stacks_reach_main(program: &Artifact) {
    let run = program.tapline("leaks").run().exits(0);
    let results = run.result();
    for line in program.lines("allocates") {
        let sites = results.sites_of(Reachable);
        let own: Vec<_> = sites.iter().filter(|site| site.passes("through_libc.c", line)).collect();
        assert!(!own.is_empty(), "line {line} in {sites:#?}");
        assert!(own.iter().all(|site| site.passes("through_libc.c", program.line("main"))), "{own:#?}");
    }
    // Some libraries keep their first files in static memory.
    if program.system() == System::Linux {
        assert!(
            results.site_at("through_libc.c", program.line("opens")).passes("through_libc.c", program.line("main"))
        );
    }
}

per_toolchain!(stacks_pass_through_the_c_library, [Gcc, Musl, Pdb64, Pdb32, Dwarf32], |toolchain| {
    assert_stacks_reach_main(&toolchain.compile("symbols/through_libc.c", "-O2"));
});

#[cfg(unix)]
#[test]
fn stacks_pass_through_the_stripped_musl_loader() {
    let (scratch, program) = (Scratch::new(), Musl.compile("symbols/through_libc.c", "-O2"));
    let (source, headers) = (program.sources[0].display(), source("include"));
    tool(&scratch, &format!("musl-gcc -g -O2 -I{} {source} -o dynamic", headers.display()));
    let mut dynamic = program.clone();
    dynamic.path = scratch.join("dynamic");
    assert_stacks_reach_main(&dynamic);
}
