//! Where output goes: the folder and the streams.

use std::process::Stdio;

use testkit::prelude::*;

use super::puppet;

per_toolchain!(an_unwritable_output_is_found_before_the_run, [Gcc, Pdb64], |toolchain| {
    let scratch = Scratch::new();
    scratch.write("file", "");
    for options in [
        "-o file/out",
        "-o file/%p",
        "-o %p/out --export text:file/report.txt",
        "--export text:file/report.txt",
        "--gen-suppressions file/known.supp",
    ] {
        let run = puppet(toolchain).tapline(&format!("leaks {options}")).arg("say:ran").dir(&scratch).run();
        assert_eq!(run.exits(125).says("cannot write file").stdout, "");
    }
    assert!(
        !scratch.path().read_dir().unwrap().any(|entry| entry.unwrap().file_name().to_string_lossy().contains("PID"))
    );
});

#[test]
fn files_that_tapline_did_not_write_are_left_alone() {
    let scratch = Scratch::new();
    let foreign = ["out/notes.txt", "out/snapshot-1.json", "out/index.html"];
    foreign.iter().for_each(|name| _ = scratch.write(name, "mine"));
    let leaks = |options: &str| puppet(HOST).tapline(&format!("leaks -o out {options}")).dir(&scratch).run();
    leaks("--export text").exits(0);
    leaks("--export text").exits(0);
    leaks("--export html").exits(125).says("index.html is not a file that tapline wrote");
    assert_eq!(foreign.map(|name| scratch.read(name)), ["mine"; 3]);
}

per_toolchain!(the_program_keeps_its_arguments_and_streams, [Gcc, Pdb64], |toolchain| {
    let scratch = Scratch::new();
    scratch.write("work/here", "");
    let run = puppet(toolchain).tapline("cover --working-dir work --export lcov:-").dir(&scratch);
    let run = run.args(["say:a \"b\"\\", "--quiet", "touch", "serve"]).stdin("say:typed\n").run().exits(0);
    let (own, export) = run.stdout.split_once("obeyed\n").unwrap();
    assert!(own.starts_with("a \"b\"\\\n") && own.ends_with("typed\n"), "{run}");
    assert!(export.contains("SF:") && export.ends_with("end_of_record\n"), "{run}");
    assert!(scratch.join("work/touched").exists() && scratch.join("tapline-report/result.json").exists());
    assert!(!run.says("puppet.c").stderr.contains('\x1b'));
});

#[test]
fn a_closed_pipe_is_no_error() {
    let scratch = Scratch::new();
    puppet(HOST).tapline("cover").dir(&scratch).run().exits(0);
    for words in ["man", "--help", "diff tapline-report tapline-report", "report tapline-report -q --export lcov:-"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = System::HOST.tapline(words).to_command();
        let output = command.current_dir(scratch.path()).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    }
}
