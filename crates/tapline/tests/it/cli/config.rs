//! `tapline.toml`.

use testkit::prelude::*;

use super::puppet;

const SETTINGS: &str = "\
# For every command.
output = 'from file'
export = ['text', 'lcov']

[leaks]
fail-on = 'none'

[cover]
fail_under = 99.5
no-branches = true
";

#[test]
fn the_file_supplies_what_the_command_line_leaves_out() {
    let scratch = Scratch::new();
    scratch.write("tapline.toml", SETTINGS);
    let run = |words: &str| puppet(HOST).tapline(words).arg("leak").dir(&scratch).run();
    run("leaks").exits(0);
    assert!(scratch.join("from file/report.txt").exists() && !scratch.join("from file/index.html").exists());
    run("check").exits(24).says("99.5%").says("lcov.info");
    run("check --fail-on lost -o typed --export html").exits(23);
    assert!(scratch.join("typed/index.html").exists() && !scratch.join("typed/lcov.info").exists());
    System::HOST.tapline("report typed").dir(&scratch).run().exits(24);
    // The file's threshold and its lcov export are for results that hold coverage.
    run("leaks -o leaks").exits(0);
    System::HOST.tapline("report leaks").dir(&scratch).run().exits(0).says("report.txt");
    System::HOST.tapline("report leaks --fail-under 1").dir(&scratch).run().exits(125).says("needs coverage");
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n"));
    let shouted = SETTINGS.replace("[cover]", "[Cover]").replace("output", "OUTPUT");
    for bytes in [windows.into_bytes(), testkit::as_powershell_saves(SETTINGS), shouted.into_bytes()] {
        let scratch = Scratch::new();
        scratch.write("ci/strict.toml", bytes);
        puppet(HOST).tapline("cover --config ci/strict.toml").dir(&scratch).run().exits(24).says("99.5%");
        assert!(scratch.join("ci/from file/lcov.info").exists(), "paths count from the file's folder");
    }
}

#[test]
fn a_mistake_is_named_with_its_file() {
    for (text, message) in [
        ("exlude = ['a']", "unknown key 'exlude'; did you mean 'exclude'?"),
        ("[leaks]\nfail-under = 1", "in [leaks]: unknown key 'fail-under'"),
        ("[coverage]", "[coverage] is not a command"),
        ("duration = 5", "duration = \"5\": give a time with its unit"),
        ("stack-walk = 'guess'", "stack-walk = \"guess\": give one of unwind, frame-pointers"),
        ("quiet = 'yes'", "'quiet' takes true or false"),
        ("output = ['a', 'b']", "'output' takes one value"),
        ("output = \"C:\\temp\"", "'output' holds a control character"),
        ("pid = 1", "'pid' cannot be kept in a file"),
        ("output = ", "TOML parse error at line 1"),
    ] {
        let scratch = Scratch::new();
        scratch.write("tapline.toml", text);
        puppet(HOST).tapline("leaks").dir(&scratch).run().exits(125).says(&format!("tapline.toml: {message}"));
    }
    puppet(HOST).tapline("leaks --config absent.toml").run().exits(125).says("absent.toml");
}

#[cfg(unix)]
#[test]
fn a_tilde_is_the_home_folder() {
    let scratch = Scratch::new();
    // In a glob, the brackets would stand for one character.
    let home = scratch.join("home [1]");
    scratch.write("home [1]/known.supp", "leak:^leak$\n");
    scratch.copy(source("cli/puppet.c"), "home [1]/src/puppet.c");
    let settings = format!(
        "output = '~/out'\nroot = '~'\nexport = ['lcov:~/app.info']\nsuppressions = ['~/known.supp']\n\
        include = ['~/src/*.c']\nsubstitute-path = ['{}=~/src']\n",
        source("cli").display()
    );
    scratch.write("ci/tapline.toml", settings);
    let check = puppet(Gcc).tapline("check --config ci/tapline.toml").arg("leak");
    check.env("HOME", &home).dir(&scratch).run().exits(0);
    assert_eq!(Results::read(home.join("out/result.json")).files().len(), 1);
    assert!(scratch.read("home [1]/app.info").contains("SF:src/puppet.c\n"));
}

per_toolchain!(a_tilde_is_the_profile_folder_on_windows, [Pdb64], |toolchain| {
    let echo = System::Windows.command("cmd").args(["/c", "echo", "%USERPROFILE%"]).run().exits(0);
    let scratch = Scratch::new();
    scratch.write("tapline.toml", "suppressions = ['~/no such folder/known.supp']");
    let expected = format!(r"{}\no such folder\known.supp", echo.stdout.trim());
    puppet(toolchain).tapline("leaks").dir(&scratch).run().exits(125).says(&expected);
});
