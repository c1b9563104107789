//! Suppression files.

use testkit::prelude::*;

use super::compile;

fn run_with(program: &Artifact, content: impl AsRef<[u8]>) -> Run {
    let scratch = Scratch::new();
    program.tapline("leaks").option("--suppressions", scratch.write("known leaks.supp", content)).dir(&scratch).run()
}

/// The name, blocks and bytes of each of the user's suppressions.
fn hidden(run: &Run) -> Vec<(String, u64, u64)> {
    let result = run.result();
    let entries =
        result.json["leaks"]["suppressed"].as_array().unwrap().iter().filter(|entry| !entry["source"].is_null());
    entries
        .map(|entry| {
            (
                entry["name"].as_str().unwrap().to_owned(),
                entry["blocks"].as_u64().unwrap(),
                entry["bytes"].as_u64().unwrap(),
            )
        })
        .collect()
}

#[test]
fn each_suppression_counts_what_it_hid_however_the_file_was_saved() {
    let program = compile(HOST, "plain.c", "-O0");
    let clean =
        "leak:strdup\nleak:unused\n{\nzeroed\nMemcheck:Leak\nmatch-leak-kinds: definite\nfun:calloc\nfun:main\n}\n";
    let windows = format!("\u{feff}# known\r\n\r\n{}", clean.replace('\n', " \r\n").replace("fun:", "  Fun:"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [clean.as_bytes(), windows.as_bytes(), &utf16] {
        let run = run_with(&program, content).exits(23).says("zeroed");
        assert_eq!(run.result().bytes(Lost), 133);
        assert_eq!(
            hidden(&run),
            [("leak:strdup".into(), 1, 12), ("leak:unused".into(), 0, 0), ("zeroed".into(), 1, 210)]
        );
    }
}

#[test]
fn hiding_a_lost_block_hides_those_that_hang_from_it() {
    let rule = "{\nhead\nMemcheck:Leak\nmatch-leak-kinds: definite\nfun:calloc\nfun:main\n}";
    assert_eq!(hidden(&run_with(&compile(HOST, "list.c", "-O0"), rule).exits(0)), [("head".into(), 10, 400)]);
}

#[test]
fn a_mistake_is_found_before_the_run() {
    let run = run_with(&compile(HOST, "plain.c", "-O0"), "leak:fine\nmalloc\n").exits(125).says("known leaks.supp:2: ");
    assert!(!run.dir.join("tapline-report/result.json").exists());
}

per_toolchain!(generated_suppressions_silence_the_run, [Gcc, Dwarf64], |toolchain| {
    let program = compile(toolchain, "containers.cpp", "-O0");
    let first = program.tapline("leaks --gen-suppressions made.supp").run().exits(23);
    run_with(&program, first.dir.read("made.supp")).exits(0);
    if toolchain == Gcc {
        let valgrind = System::Linux.command("valgrind").args([
            "--leak-check=full",
            "--error-exitcode=9",
            "--suppressions=made.supp",
        ]);
        valgrind.arg(&program).dir(&first.dir).run().exits(0);
    }
});
