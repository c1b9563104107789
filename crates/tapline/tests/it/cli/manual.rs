//! The help, the man page, the completions and the docs agree.

use testkit::prelude::*;

#[test]
fn the_manual_names_every_command_and_option() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/command-line.md")).unwrap();
    let man_page = System::HOST.tapline("man").run().exits(0).stdout.replace("\\-", "-");
    let completions = System::HOST.tapline("completions bash").run().exits(0).stdout;
    for command in ["leaks", "cover", "check", "snapshot", "report", "diff", "inspect", "live"] {
        assert!(manual.contains(&format!("tapline {command} ")), "{command}");
        let help = System::HOST.tapline(&format!("{command} --help")).run().exits(0).stdout;
        let options = help.split([' ', ',', '\n', ']', '`']).filter(|word| word.len() > 2 && word.starts_with("--"));
        for option in options {
            assert!([&manual, &man_page, &completions].iter().all(|text| text.contains(option)), "{option}");
        }
    }
}
