//! How the program is run, and what the tool says and returns.

use super::*;

per_toolchain!(it_stands_in_under_its_name, [Gcc, Pdb64, Pdb32], |toolchain| {
    let (system, dir) = (toolchain.system(), Scratch::new());
    let suffix = if system == System::Windows { ".exe" } else { "" };
    let tool = dir.copy(system.tapline_path(), format!("tools/OpenCppCoverage{suffix}"));
    tests(toolchain).copy_to(&dir);
    // On Linux the C library has debug information too, and sources in folders named `src`.
    let modules = if system == System::Linux { "--excluded_modules .so." } else { "" };
    let words = format!(
        "{modules} --source src --cover_children --export_type cobertura --export_type binary -- tests{suffix}"
    );
    system.command(tool).args(words.split_whitespace()).arg("parent").dir(&dir).run().exits(EXIT_CODE);

    let xml = Cobertura(dir.read("testsCoverage.xml"));
    assert_eq!([xml.ran("always"), xml.ran("child"), xml.ran("write")], [Some(true), Some(true), Some(false)]);
    let from_binary = tapline_in(&dir, "report tests.cov").exits(0).result();
    assert_eq!(from_binary.lines("tests.c"), xml.lines("tests/tests.c"));
    assert_eq!(from_binary.json["runs"][0]["exit_code"], EXIT_CODE);
    assert_eq!(names_in(dir.path(), "CoverageReport"), [""; 0]);
    assert!(dir.read("LastCoverageResults.log").contains("tests.c"));
});

per_toolchain!(by_default_it_writes_html_and_leaves_children_alone, [Gcc, Pdb64], |toolchain| {
    let run = tests(toolchain).tapline("occ --modules tests --verbose").arg("parent").run().exits(EXIT_CODE);
    let [folder] = &names_in(run.dir.path(), "CoverageReport-")[..] else { panic!("{run}") };
    assert_eq!(folder.replace(|c: char| c.is_ascii_digit(), "0"), "CoverageReport-0000-00-00-00h00m00s");
    assert!(run.dir.read(format!("{folder}/index.html")).starts_with("<!"));
    assert!(run.stderr.lines().any(|line| line.starts_with("module ") && line.contains("tests")), "{run}");

    let run = occ(&tests(toolchain), "--quiet").arg("parent").run().exits(EXIT_CODE);
    assert_eq!(run.stderr, "");
    assert_eq!(Cobertura::of(&run).ran("child"), Some(false));
});

per_toolchain!(html_goes_to_the_folder_that_is_named, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    // On Windows the path has a colon of its own.
    let export = format!("html:{}", toolchain.system().path(dir.join("out/my report")));
    tests(toolchain).tapline("occ --modules tests").option("--export_type", export).dir(&dir).run().exits(EXIT_CODE);
    assert!(dir.read("out/my report/index.html").starts_with("<!"));
    assert_eq!(names_in(dir.path(), ""), ["LastCoverageResults.log", "out"]);
});

per_toolchain!(the_working_dir_is_only_the_programs, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    dir.write("work here/keep", "");
    let name = tests(toolchain).copy_to(&dir).path.file_name().unwrap().to_str().unwrap().to_owned();
    let tool = toolchain.system().tapline("occ --modules tests --export_type cobertura:out\\deep/c.xml").dir(&dir);
    tool.option("--working_dir", "work here").args([&name, "write", "made"]).run().exits(EXIT_CODE);
    assert_eq!(names_in(dir.join("work here"), ""), ["keep", "made"]);
    assert_eq!(Cobertura(dir.read("out/deep/c.xml")).ran("write"), Some(true));
});

per_toolchain!(a_breakpoint_is_skipped_unless_it_should_stop, [Gcc, Pdb64, Pdb32], |toolchain| {
    let run = occ(&tests(toolchain), "").arg("break").run().exits(code(0x8000_0003)).says("skipped 1 breakpoint");
    assert_eq!((&*run.stdout, Cobertura::of(&run).ran("after-break")), ("went on\n", Some(true)));

    let alone = tests(toolchain).alone().arg("break").run();
    let run = occ(&tests(toolchain), "--stop_on_assert").arg("break").run().exits(alone.code);
    assert_eq!((&*run.stdout, Cobertura::of(&run).ran("after-break")), ("", Some(false)));
});

per_toolchain!(it_can_go_on_after_a_cpp_exception, [Pdb64, Pdb32], |toolchain| {
    for (option, went_on) in [("", false), ("--continue_after_cpp_exception", true)] {
        let run = occ(&tests(toolchain), option).arg("throw").run().exits(code(0xE06D_7363));
        assert_eq!(Cobertura::of(&run).ran("after-throw"), Some(went_on), "{run}");
    }
});

#[test]
fn exit_codes_keep_all_their_bits_on_windows() {
    let program = tests(Pdb64);
    let skipping = format!("occ --modules tests -- \"{}\" break", System::Windows.path(&program.path));
    for (words, code) in [("occ -- missing.exe", "9F8C8E5C"), (&skipping, "80000003")] {
        let run = program.alone().arg("report").arg(System::Windows.tapline_path()).arg(words).run();
        assert!(run.stdout.ends_with(&format!("exit code {code}\n")), "{run}");
    }
}

per_toolchain!(visual_studios_plug_in_can_drive_it, [Gcc, Pdb64], |toolchain| {
    let (system, dir) = (toolchain.system(), Scratch::new());
    let export = system.path(dir.join("my results/größe.cov"));
    let config = format!(
        "modules=tests\nsources=*\n\nexport_type=binary:{export}\ncover_children=true\noptimized_build=true\nplugin=true\n"
    );
    let config = dir.write("tmp 1.tmp", as_powershell_saves(&config));
    let mut running =
        tests(toolchain).tapline("occ --quiet").option("--config_file", config).arg("parent").dir(&dir).spawn();
    running.wait_for("press a key");
    assert!(running.is_alive());

    let report = System::HOST.tapline("report").arg(dir.join("my results/größe.cov")).run().exits(0);
    assert!(report.result().lines("tests.c").hit.contains(&line("tests.c", "child")));
    running.send("");
    running.finish().exits(EXIT_CODE);
});

per_toolchain!(a_config_file_can_name_the_program, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    let program = toolchain.system().path(tests(toolchain).path);
    let config =
        format!("\u{feff}programToRun = {program}\nprogramToRunArg=write\nprogramToRunArg=a b # a file\nmodules=tests");
    dir.write("config", config + "\nexport_type=cobertura");
    toolchain.system().tapline("occ --config_file=config --export_type binary").dir(&dir).run().exits(EXIT_CODE);
    assert_eq!(names_in(dir.path(), ""), ["LastCoverageResults.log", "a b", "config", "tests.cov"]);
});

#[test]
fn help_is_no_failure() {
    for option in ["-h", "--help"] {
        let run = System::HOST.tapline("occ").arg(option).run().exits(0);
        assert!(run.stdout.contains("--substitute_pdb_source_path"), "{run}");
    }
}

#[test]
fn mistakes_are_found_before_the_program_runs() {
    let program = tests(HOST);
    for (words, message) in [
        ("--excluded x", "--excluded"),
        ("-v -q", "cannot be used with"),
        ("--export_type sonarqube", "'sonarqube' would be an export plug-in"),
        ("--export_type binary:file/x.cov", "cannot write file"),
        ("--config_file missing.txt", "cannot read missing.txt"),
        ("--config_file file", "file: line 1: 'nonsense' sets no option"),
        ("--working_dir missing", "--working_dir missing: no such folder"),
        ("--unified_diff missing.diff", "missing.diff"),
        ("--excluded_line_regex (", "'(' is not a regular expression"),
        ("--substitute_pdb_source_path a", "as OLD?NEW"),
    ] {
        let dir = Scratch::new();
        dir.write("file", "nonsense");
        occ(&program, words).args(["write", "ran"]).dir(&dir).run().exits(OWN_FAILURE).says(message);
        assert!(!dir.join("ran").exists(), "{words}");
    }
    System::HOST.tapline("occ").run().exits(OWN_FAILURE).says("name a program");
}
