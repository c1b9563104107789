//! `--diff`, with what git really writes.

use testkit::prelude::*;

const PAD: &str = "// One.\n// Two.\n// Three.\n// Four.\n// Five.\n// Six.\n";
const OLD_MAIN: &str = "int main(void) {\n    int sum = 0;\n    return sum;\n}";
const NEW_MAIN: &str = "int main(void) {\n    int sum = 0;\n    sum += fresh() + moved();\n    return sum;\n}";
const INCLUDES: &str = "#include \"w/fresh ä.h\"\n#include \"b/moved.h\"\n";

fn git(dir: &Scratch, words: &str) -> Vec<u8> {
    let git = System::Linux.command("git").env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    let git = git.args(["-c", "user.name=A", "-c", "user.email=a@example.com"]);
    git.args(words.split_whitespace()).dir(dir).run().exits(0).stdout_bytes()
}

/// Stages a change that edits, adds, renames and deletes. Its folders are named like git's prefixes.
fn changed_project() -> (Scratch, Artifact) {
    let dir = Scratch::new();
    dir.write("b/main.c", format!("{INCLUDES}{OLD_MAIN}"));
    dir.write("a/moved.h", format!("static int moved(void) {{\n    return 1;\n}}\n{PAD}"));
    dir.write("gone.c", "int gone;\n");
    dir.write("logo.png", b"\0old");
    for words in ["init -q", "add .", "commit -qm Start", "mv a/moved.h b/moved.h", "rm -q gone.c"] {
        git(&dir, words);
    }
    let main = dir.write("b/main.c", format!("{INCLUDES}{NEW_MAIN}"));
    dir.write("b/moved.h", format!("static int moved(void) {{\n    return 0;\n}}\n{PAD}"));
    dir.write("w/fresh ä.h", "static int fresh(void) { return 0; }\r\n");
    dir.write("logo.png", b"\0new");
    git(&dir, "add .");
    let program = Gcc.build(main).flag(format!("-I{}", dir.path().display())).program();
    (dir, program)
}

#[test]
fn every_form_of_a_git_diff_gives_the_same_lines() {
    let (dir, program) = changed_project();
    let check = |words: &str| {
        // With a root, a name that kept its prefix or lost its folder matches nothing.
        let run = program.tapline("cover --root . --diff -").stdin(git(&dir, words)).dir(&dir).run().exits(0);
        let lines = ["main.c", "moved.h", "fresh ä.h"].map(|name| run.result().lines(name));
        assert_eq!(lines.clone().map(|lines| lines.hit), [[5], [2], [1]], "git {words}");
        assert!(lines.iter().all(|lines| lines.missed.is_empty()), "git {words}");
    };
    check("diff HEAD");
    check("diff HEAD --binary -U0");
    check("diff HEAD --no-prefix");
    check("diff HEAD --color=always");
    check("-c core.quotePath=false diff HEAD --color=always --no-prefix");
    check("-c diff.mnemonicPrefix=true diff HEAD");
    check("-c diff.mnemonicPrefix=true diff --cached");
    git(&dir, "commit -qm Change");
    check("show --stat --patch");
    check("format-patch -1 --stdout");
    check("format-patch -1 --stdout --no-stat");
    check("diff -R HEAD HEAD~");
}

#[test]
fn the_settings_file_can_ask_for_standard_input() {
    let (dir, program) = changed_project();
    let diff = git(&dir, "diff HEAD");
    dir.write("ci/tapline.toml", "diff = '-'");
    let cover = program.tapline("cover --config ci/tapline.toml").dir(&dir);
    let utf16 = testkit::as_powershell_saves(&String::from_utf8(diff).unwrap());
    assert_eq!(cover.clone().stdin(utf16).run().exits(0).result().lines("main.c").hit, [5]);
    cover.stdin("fatal: bad revision\n").run().exits(125).says("standard input is not a unified diff");
}
