//! `--config_file`: a line `name=value` for each option, with `#` for comments and no quoting.

use std::ffi::OsString;

use anyhow::{Result, anyhow, bail};
use clap::{CommandFactory, FromArgMatches};

use super::options::{self, Options};

const MAX_MIB: u64 = 1;
const COMMAND_LINE_ONLY: [&str; 4] = ["verbose", "quiet", "help", "config_file"];

pub fn add_to(options: &mut Options) -> Result<()> {
    let Some(path) = options.config_file.clone() else { return Ok(()) };
    let text = tapline_core::text::read(&path, MAX_MIB)
        .map_err(|error| anyhow!("cannot read {}: {error}; check the path after --config_file", path.display()))?;
    combine(options, parse(&text).map_err(|error| anyhow!("{}: {error}", path.display()))?);
    Ok(())
}

fn parse(text: &str) -> Result<Options> {
    let known = Options::command();
    let (mut words, mut program, mut arguments) = (Vec::new(), None, Vec::<OsString>::new());
    for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let line = line.split('#').next().unwrap_or_default();
        let (name, value) = line.split_once('=').map_or((line, None), |(name, value)| (name, Some(value.trim())));
        let name = name.trim().to_ascii_lowercase();
        let option = known.get_arguments().find(|option| option.get_long() == Some(&name));
        match (name.as_str(), option, value) {
            ("", _, None) => {}
            ("programtorun", _, Some(value)) => program = (!value.is_empty()).then(|| options::path(value)),
            ("programtorunarg", _, Some(value)) => arguments.push(value.into()),
            _ if COMMAND_LINE_ONLY.contains(&&*name) => bail!("line {number}: give --{name} on the command line"),
            (_, Some(flag), _) if !flag.get_action().takes_values() => words.push(format!("--{name}")),
            (_, Some(_), Some("")) => {}
            (_, Some(_), Some(value)) => words.push(format!("--{name}={value}")),
            _ => {
                let start: String = line.trim().chars().take(60).collect();
                bail!("line {number}: '{start}' sets no option; write name=value, with a name from --help")
            }
        }
    }
    let matches = known.args_override_self(true).try_get_matches_from(words).map_err(|error| {
        let message = error.to_string();
        anyhow!("{}", message.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    let program = program.map(|program| [program.into()].into_iter().chain(arguments).collect()).unwrap_or_default();
    Ok(Options { program, ..Options::from_arg_matches(&matches)? })
}

fn combine(given: &mut Options, file: Options) {
    given.modules.extend(file.modules);
    given.excluded_modules.extend(file.excluded_modules);
    given.sources.extend(file.sources);
    given.excluded_sources.extend(file.excluded_sources);
    given.input_coverage.extend(file.input_coverage);
    given.unified_diff.extend(file.unified_diff);
    given.excluded_line_regex.extend(file.excluded_line_regex);
    given.substitute_pdb_source_path.extend(file.substitute_pdb_source_path);

    given.cover_children |= file.cover_children;
    given.no_aggregate_by_file |= file.no_aggregate_by_file;
    given.continue_after_cpp_exception |= file.continue_after_cpp_exception;
    given.stop_on_assert |= file.stop_on_assert;
    given.plugin |= file.plugin;

    given.working_dir = given.working_dir.take().or(file.working_dir);
    if given.export_type.is_empty() {
        given.export_type = file.export_type;
    }
    if given.program.is_empty() {
        given.program = file.program;
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn combined(command_line: &str, file: &str) -> Options {
        let mut options = Options::try_parse_from(command_line.split_whitespace()).unwrap();
        combine(&mut options, parse(file).unwrap());
        options
    }

    #[test]
    fn a_file_says_what_the_command_line_can() {
        let file = "modules=a\nexcluded_modules=b\nsources=c\nexcluded_sources=d\ninput_coverage=e\nexport_type=binary:f\n\
            working_dir=g\nunified_diff=h?i\nexcluded_line_regex=-j\nsubstitute_pdb_source_path=k?l\n\
            cover_children=true\nno_aggregate_by_file=1\ncontinue_after_cpp_exception=\nstop_on_assert\nplugin=false\n";
        let flag_or_pair = |line: &str| match line.split_once('=') {
            Some((name, "true" | "false" | "1" | "")) => format!("--{name} "),
            _ => format!("--{line} "),
        };
        let command_line: String = file.lines().map(flag_or_pair).collect();
        let from_file = combined("", &format!("{file}optimized_build=true\nprogramToRunArg=m\nprogramToRun=app"));
        assert_eq!(format!("{from_file:?}"), format!("{:?}", combined(&format!("{command_line} app m"), "")));
    }

    #[test]
    fn lists_add_up_and_the_command_line_wins_the_rest() {
        let file = "sources=b\nexport_type=html\nworking_dir=theirs\nprogramToRun=theirs\nprogramToRunArg=x";
        let options = combined("--sources a --export_type binary --working_dir ours ours", file);
        assert_eq!(options.sources, ["a", "b"]);
        assert_eq!(options.export_type, ["binary".parse().unwrap()]);
        assert_eq!((options.working_dir, options.program), (Some("ours".into()), vec!["ours".into()]));
    }

    #[test]
    fn values_are_literal_but_for_comments_and_outer_spaces() {
        let options =
            combined("", "# all\r\n\r\n  Sources = \"C:\\a b\\\" # ours\r\nsources=x=y#z\rsources=w\nsources=");
        assert_eq!(options.sources, [r#""C:\a b\""#, "x=y", "w"]);
    }

    #[test]
    fn a_bad_line_is_named() {
        let problem = |text| parse(text).unwrap_err().to_string();
        assert!(problem("sources=a\n\nsource=b").starts_with("line 3: 'source=b' sets no option"));
        assert!(problem("sources").starts_with("line 1: 'sources' sets no option"));
        assert_eq!(problem("quiet=true"), "line 1: give --quiet on the command line");
        assert!(problem("export_type=sonar").contains("plug-in"));
    }
}
