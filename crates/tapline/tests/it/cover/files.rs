//! Whose a source file is, where it is, and whether it is the one that was compiled.

use testkit::prelude::*;

const PORT: &str = "int open_port(int number) {\n    return number + 1024;\n}\n";

per_toolchain!(no_folder_name_makes_a_file_the_systems, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    let folders = ["sysdeps", "libgcc", "include/c++", "onecore", "mingw64/include", "lib/gcc"];
    let main = dir.write("src/main.c", "#include <stdio.h>\nint main(void) { return fflush(stdout); }\n");
    let build = (0..).zip(folders).fold(toolchain.build(main), |build, (index, folder)| {
        build.source(dir.write(format!("src/{folder}/port{index}.c"), PORT.replace("port", &format!("port{index}"))))
    });
    let run = build.program().tapline("cover --fail-under 100").run().exits(24).says("left out as the system's");
    assert_eq!(run.result().files().len(), folders.len() + 1);
});

#[cfg(unix)]
per_toolchain!(sources_are_found_under_a_prefix_map, [Gcc, Clang], |toolchain| {
    let dir = Scratch::new();
    dir.copy(source("cover/prefix_map.c"), "src/main.c");
    dir.copy(source("cover/twice.h"), "include/twice.h");
    dir.write("build/.keep", "");
    let (top, compiler) = (dir.path().display(), if toolchain == Gcc { "gcc" } else { "clang-19" });
    for (from, folder) in [(top.to_string(), "."), ("..".into(), "build"), ("..".into(), ".")] {
        let build =
            format!("cd build && {compiler} -g -ffile-prefix-map={top}=. -I{from}/include {from}/src/main.c -o app");
        System::Linux.command("sh").args(["-c", &build]).dir(&dir).run().exits(0);
        let cover = format!(r#"cd {folder} && "$0" cover -o {top}/tapline-report --fail-under 100 -- {top}/build/app"#);
        let tapline = System::Linux.tapline_path();
        let result = System::Linux.command("sh").args(["-c", &cover]).arg(tapline).dir(&dir).run().exits(0).result();
        assert_eq!(
            Vec::from_iter(result.files().into_keys()),
            ["include/twice.h", "src/main.c"].map(|it| format!("{top}/{it}"))
        );
        assert_eq!(result.json["gaps"], serde_json::json!([]));
    }
});

#[cfg(unix)]
#[test]
fn a_prefix_map_hides_no_source_that_cannot_be_found() {
    for mapped in [".", "/usr/src/debug/app", "/build/reproducible-path/app"] {
        let dir = Scratch::new();
        dir.write("include/port.h", format!("static {PORT}"));
        dir.write("io/main.c", "#include \"port.h\"\nint main(void) { return open_port(-1024); }\n");
        let map = format!("-ffile-prefix-map={}={mapped}", dir.path().display());
        System::Linux.command("gcc").args(["-g", &map, "-Iinclude", "io/main.c", "-o", "app"]).dir(&dir).run().exits(0);
        ["include", "io"].iter().for_each(|folder| std::fs::remove_dir_all(dir.join(folder)).unwrap());
        let run = System::Linux.tapline("cover -- ./app").dir(&dir).run().exits(0).says("--substitute-path");
        assert_eq!(run.result().files().len(), 2, "{mapped}");
    }
}

const SMALL: &str = "int main(int count, char **words) {\n    if (count > 5)\n        return 1;\n    return 0;\n}\n";

per_toolchain!(a_source_that_changed_since_the_build_is_named, [Gcc, Clang, Pdb64], |toolchain| {
    let dir = Scratch::new();
    let cover = toolchain.compile(dir.write("small.c", SMALL), "").tapline("cover --export lcov");
    for same in [SMALL.replace('\n', "\r\n"), format!("\u{feff}{SMALL}")] {
        dir.write("small.c", same);
        assert!(cover.clone().run().exits(0).result().gaps("source").is_empty());
    }
    dir.write("small.c", format!("// a new first line\n{SMALL}static inline void unused(void) {{}}\n"));
    let run = cover.run().exits(0).says("small.c: is not the text that was compiled");
    assert_eq!(run.result().lines("small.c").missed, [3]);
});

per_toolchain!(a_change_that_moves_no_line_is_noticed_by_the_checksum, [Clang, Pdb64, RustcPdb], |toolchain| {
    let dir = Scratch::new();
    let (name, text) =
        if toolchain == RustcPdb { ("small.rs", "fn main() {\n    drop(5);\n}\n") } else { ("small.c", SMALL) };
    let cover = toolchain.compile(dir.write(name, text), "").tapline("cover");
    assert!(cover.clone().run().exits(0).result().gaps("source").is_empty());
    dir.write(name, text.replace('5', "6"));
    cover.run().exits(0).says("is not the text that was compiled");
});
