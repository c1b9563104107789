//! Which files and lines count.

use testkit::prelude::*;

use super::marks::ways;

const PROGRAM: &str = "static volatile int trace; /* NOTE */
int main(void) {
    trace = 3;
    if (trace == 0) trace = 4; // LCOV_EXCL_BR_LINE
    if (trace == 0) // LCOV_EXCL_START
        trace = 6;
    // LCOV_EXCL_STOP
    trace = 8; // LCOV_EXCL_LINE
    trace = 9; /* NOTE */
    if (trace == 0)
        trace = 11;
    return 0; }
";

fn project(toolchain: Toolchain) -> (Scratch, Artifact) {
    let dir = Scratch::new();
    let program = toolchain.compile(dir.write("src/app.c", PROGRAM), "");
    (dir, program)
}

/// Without line 2, which some compilers have no code for.
fn lines(run: Run) -> (Vec<u32>, Vec<u32>) {
    let lines = run.exits(0).result().lines("app.c");
    (lines.hit.into_iter().filter(|&line| line != 2).collect(), lines.missed)
}

per_toolchain!(markers_patterns_and_diffs_choose_lines, [Gcc, Pdb64], |toolchain| {
    let (dir, program) = project(toolchain);
    let cover = program.tapline("cover --export lcov");
    let run = cover.clone().run();
    assert_eq!(Vec::from_iter(ways(&run.result(), "app.c").into_keys()), [10]);
    assert_eq!(lines(run), (vec![3, 4, 9, 10, 12], vec![11]));
    assert_eq!(lines(cover.clone().option("--exclude-line", "= (3|11);").run()), (vec![4, 9, 10, 12], vec![]));

    let diff = "--- a/src/app.c\n+++ b/src/app.c\n@@ -9,3 +9,3 @@\n--- gone;\n+    trace = 9;\n     if (trace == 0)\n\
        -x\n+        trace = 11;\n--- a/NEWS\n+++ b/NEWS\n@@ -0,0 +1 @@\n+news\n";
    let utf16 = testkit::as_powershell_saves(diff);
    let run = cover.clone().option("--diff", dir.write("change.diff", utf16)).run().says("NEWS");
    assert_eq!(lines(run), (vec![9], vec![11]));
    cover.clone().option("--diff", dir.join("src/app.c")).run().exits(125).says("app.c is not a unified diff");
    cover.option("--exclude-line", ".").run().exits(125).says("every line with code is excluded");
});

per_toolchain!(a_source_counts_the_same_however_it_is_saved, [Gcc, Pdb64], |toolchain| {
    let (dir, program) = project(toolchain);
    let text = PROGRAM.replace("NOTE", "表");
    let with_note = |note: &[u8]| PROGRAM.split("NOTE").map(str::as_bytes).collect::<Vec<_>>().join(note);
    let utf16 = format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let mut checksums = Vec::new();
    for (encoding, bytes) in [
        ("utf-8", text.clone().into_bytes()),
        ("gbk", format!("\u{feff}{text}").into_bytes()),
        ("utf-8", utf16),
        ("shift_jis", with_note(b"\x95\x5c")),
        ("gbk", with_note(b"\xb1\xed")),
    ] {
        dir.write("src/app.c", bytes);
        let run = program.tapline("cover --export lcov --exclude-line 表").option("--source-encoding", encoding).run();
        checksums.push(run.result().file_entries("app.c")[0]["checksum"].clone());
        assert_eq!(lines(run), (vec![3, 4, 10, 12], vec![11]), "{encoding}");
    }
    assert!(checksums[0].is_string() && checksums[1..3].iter().all(|it| *it == checksums[0]), "{checksums:?}");
});

per_toolchain!(a_source_that_moved_or_shrank_is_named, [Gcc, Pdb64], |toolchain| {
    let (dir, program) = project(toolchain);
    let cover = program.tapline("cover --export lcov");
    std::fs::rename(dir.join("src"), dir.join("moved")).unwrap();
    assert_eq!(lines(cover.clone().run().says("--substitute-path")).1, [6, 11]);

    let mapping = format!("{}={}", dir.join("src").display(), toolchain.system().path(dir.join("moved")));
    let cover = cover.option("--substitute-path", mapping).option("--include", "moved");
    assert_eq!(lines(cover.clone().run()).1, [11]);
    dir.write("moved/app.c", "\n\n\n");
    assert_eq!(lines(cover.run().says("ends before some of the lines")), (vec![3], vec![]));
});

per_toolchain!(a_run_without_lines_says_why, [Gcc, Pdb64], |toolchain| {
    let program = toolchain.compile("cover/branches.c", "");
    program.tapline("cover --include nothing").run().exits(125).says("matched nothing").says("branches.c");
    program.tapline("cover --exclude *.c").run().exits(125).says("--exclude");
    program.tapline("cover --exclude-module branches*").run().exits(125).says("module filters left out");
});

#[cfg(unix)]
#[test]
fn a_program_without_debug_information_says_how_to_get_it() {
    Gcc.compile("cover/branches.c", "-g0").tapline("cover").run().exits(125).says("no debug information").says("-g");
    System::Linux.tapline("cover -- true").run().exits(125).says("no debug information");
}

#[cfg(unix)]
per_toolchain!(one_file_by_several_paths_is_one_file, [Gcc, Pdb64, Dwarf64], |toolchain| {
    let dir = Scratch::new();
    let header = dir
        .write("lib/pick.h", "static int pick(int n) {\nif (n == 0) return 1;\nif (n == 1)\nreturn 2;\nreturn 3; }\n");
    // To Windows, under Wine too, names that differ in case are one.
    let alias = if toolchain == Gcc { "alias.h" } else { "lib/PICK.H" };
    std::os::unix::fs::symlink(&header, dir.join(alias)).unwrap();
    let one = dir.write(
        "src/one.c",
        "#include \"../lib/pick.h\"\nint two(void);\nint main(void) { return pick(1) + two() - 5; }\n",
    );
    let two = dir.write("two.c", format!("#include \"{alias}\"\nint two(void) {{ return pick(2); }}\n"));
    let program = toolchain.build(one).source(two).program();
    if toolchain != Gcc {
        std::fs::remove_file(dir.join(alias)).unwrap();
    }
    let result = program.tapline("cover --export lcov").run().exits(0).result();
    let headers: Vec<_> = result.files().into_iter().filter(|(path, _)| !path.ends_with(".c")).collect();
    assert_eq!(headers.len(), 1, "{headers:?}");
    assert_eq!((&headers[0].1.hit[..], &headers[0].1.missed[..]), (&[1, 2, 3, 4, 5][..], &[][..]));
});
