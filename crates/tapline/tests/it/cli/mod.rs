//! The command line, apart from what the engines find.

mod config;
#[cfg(unix)]
mod endings;
mod exit_codes;
mod inspect;
mod output;
mod report;
mod snapshots;

use testkit::prelude::*;

pub fn puppet(toolchain: Toolchain) -> Artifact {
    toolchain.compile("cli/puppet.c", "")
}

/// Gives an order to a puppet that serves, and waits until it has been carried out.
#[track_caller]
pub fn order(puppet: &mut Running, order: &str) {
    puppet.send(order);
    puppet.wait_for("obeyed");
}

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
