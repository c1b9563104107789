//! Shell completions and the man page.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::args::Cli;
use crate::{exit, terminal};

pub fn completions(shell: Shell) -> Result<i32> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tapline", &mut script);
    terminal::answer(&String::from_utf8(script)?).map(|()| exit::SUCCESS)
}

/// One page, with a section for each command.
pub fn man_page() -> Result<i32> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut page = Vec::new();
    let man = Man::new(cli.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    let mut page = String::from_utf8(page)?;
    for command in cli.get_subcommands() {
        let man = Man::new(command.clone());
        let mut section = Vec::new();
        man.render_description_section(&mut section)?;
        man.render_synopsis_section(&mut section)?;
        man.render_options_section(&mut section)?;
        page += &format!(".SH \"TAPLINE {}\"\n", command.get_name().to_uppercase());
        page += &String::from_utf8(section)?.replace(".SH DESCRIPTION\n", "").replace(".SH ", ".SS ");
    }
    let mut notes = Vec::new();
    man.render_extra_section(&mut notes)?;
    page += &String::from_utf8(notes)?.replace(".SH EXTRA", ".SH NOTES");
    terminal::answer(&page).map(|()| exit::SUCCESS)
}
