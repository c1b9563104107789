//! OpenCppCoverage's options.

use std::ffi::OsString;
use std::path::{MAIN_SEPARATOR_STR, PathBuf};

use clap::Parser;
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};

use super::exports::ExportType;

/// Measures line coverage with OpenCppCoverage's options, defaults, file names and exit codes
#[derive(Debug, Parser)]
#[command(name = "tapline occ", bin_name = "tapline occ", no_binary_name = true, max_term_width = 120)]
#[command(rename_all = "snake_case", infer_long_args = true)]
#[command(
    override_usage = "tapline occ [OPTIONS] [--] PROGRAM [ARG]...\n       OpenCppCoverage.exe [OPTIONS] [--] PROGRAM [ARG]..."
)]
#[command(after_help = "A pattern matches any part of a path in any case, and * matches anything. Exclusion wins.")]
pub struct Options {
    /// List every module and file
    #[arg(short, long, conflicts_with = "quiet")]
    pub verbose: bool,
    /// Show only errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Take more options from a file of name=value lines
    #[arg(long, value_name = "FILE", value_parser = path_parser())]
    pub config_file: Option<PathBuf>,
    /// Cover only these modules; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub modules: Vec<String>,
    /// Leave out these modules; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub excluded_modules: Vec<String>,
    /// Cover only these source files; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub sources: Vec<String>,
    /// Leave out these source files; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub excluded_sources: Vec<String>,
    /// Merge in a .cov file; repeatable. With this, the program is optional
    #[arg(long, value_name = "FILE", value_parser = path_parser())]
    pub input_coverage: Vec<PathBuf>,
    /// html (the default), cobertura or binary; repeatable
    #[arg(long, value_name = "TYPE[:PATH]")]
    pub export_type: Vec<ExportType>,
    /// The folder to run the program in
    #[arg(long, value_name = "DIR", value_parser = path_parser())]
    pub working_dir: Option<PathBuf>,
    /// Cover child processes too, until the last has ended
    #[arg(long)]
    pub cover_children: bool,
    /// Do not unite the lines of a file that is in several modules
    #[arg(long)]
    pub no_aggregate_by_file: bool,
    /// Count only the lines that this diff adds; repeatable
    #[arg(long, value_name = "FILE[?ROOT]")]
    pub unified_diff: Vec<String>,
    /// Leave out the lines that this matches in full; repeatable
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub excluded_line_regex: Vec<String>,
    /// Look for sources that were built under OLD under NEW; repeatable
    #[arg(long, value_name = "OLD?NEW")]
    pub substitute_pdb_source_path: Vec<String>,
    /// Has no effect: optimized builds are always safe
    #[arg(long)]
    pub optimized_build: bool,
    /// Go on after an unhandled C++ exception (Windows)
    #[arg(long)]
    pub continue_after_cpp_exception: bool,
    /// Pass the program's own breakpoints on to it, rather than skip them
    #[arg(long)]
    pub stop_on_assert: bool,
    /// Wait for a key at the end
    #[arg(long)]
    pub plugin: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM")]
    pub program: Vec<OsString>,
}

/// Scripts and config files come from Windows, so a backslash parts folders on Linux too.
pub fn path(text: &str) -> PathBuf {
    text.replace('\\', MAIN_SEPARATOR_STR).into()
}

fn path_parser() -> impl TypedValueParser<Value = PathBuf> {
    NonEmptyStringValueParser::new().map(|text| path(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, clap::Error> {
        Options::try_parse_from(line.split(' '))
    }

    #[test]
    fn any_unambiguous_prefix_names_an_option() {
        let options = parse("--source a --sources=b --excluded_mod c --cover --export binary app").unwrap();
        assert_eq!((options.sources, options.excluded_modules), (vec!["a".into(), "b".into()], vec!["c".into()]));
        assert!(options.cover_children);
        assert!(parse("--excluded x app").is_err());
    }

    #[test]
    fn options_end_at_two_dashes() {
        assert_eq!(parse("app one --sources a").unwrap().program, ["app", "one"]);
        assert_eq!(parse("-- app --sources -v -- a").unwrap().program, ["app", "--sources", "-v", "--", "a"]);
    }
}
