//! OpenCppCoverage's command line, as a translation onto tapline's settings and reports.

mod config;
mod exports;
mod options;
mod settings;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use clap::Parser;
use exports::Exports;
use options::Options;
use tapline_core::text::printable;
use tapline_model::{Coverage, Merger, Report, counted};
use tapline_report::occ::{Heading, aggregate_by_file};

use crate::run::{Run, Settings};
use crate::terminal;

// Linux keeps only the low 8 bits of these: 92 and 3.
const OWN_FAILURE: i32 = 0x9F8C_8E5C_u32 as i32;
const STATUS_BREAKPOINT: i32 = 0x8000_0003_u32 as i32;

const LOG: &str = "LastCoverageResults.log";

/// OpenCppCoverage's arguments, if this is `tapline occ` or the binary goes by that name.
pub fn arguments_in(command_line: &[OsString]) -> Option<&[OsString]> {
    let is_its_name =
        |program| Path::new(program).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("OpenCppCoverage"));
    match command_line {
        [program, arguments @ ..] if is_its_name(program) => Some(arguments),
        [_, command, arguments @ ..] if command == "occ" => Some(arguments),
        _ => None,
    }
}

/// Returns the exit code.
pub fn main(arguments: &[OsString]) -> i32 {
    let mut options = match Options::try_parse_from(arguments) {
        Ok(options) => options,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { OWN_FAILURE } else { 0 };
        }
    };
    terminal::set_quiet(options.quiet);

    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let mut log = format!("tapline {} occ {}\n", env!("CARGO_PKG_VERSION"), printable(&words.join(" ")));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        config::add_to(&mut options)?;
        execute(&options, &mut log)
    }));
    let code =
        outcome.unwrap_or_else(|_| Err(anyhow!("tapline has a bug; please report it"))).unwrap_or_else(|error| {
            terminal::error(&error);
            log += &format!("error: {}\n", printable(&error.to_string()));
            OWN_FAILURE
        });
    let log = format!("{}exit code {code}\n", anstream::adapter::strip_str(&log));
    tapline_model::store::replace_file(Path::new(LOG), log.as_bytes()).unwrap_or_else(terminal::warning);

    if options.plugin {
        wait_for_key();
    }
    code
}

fn execute(options: &Options, log: &mut String) -> Result<i32> {
    let settings = options.settings()?;
    if settings.is_none() && options.input_coverage.is_empty() {
        bail!("name a program to run, or a file with --input_coverage");
    }
    let (mut heading, mut merger) = (Heading::default(), Merger::default());
    let mut take = |report: Report| {
        heading.add(&report);
        merger.add(report);
    };
    options.input_coverage.iter().try_for_each(|path| load(path).map(&mut take))?;
    let exports = Exports::plan(options)?;
    let mut exit_code = 0;
    if let Some(settings) = settings {
        let report = measure(&settings, log)?;
        exit_code = report.runs[0].exit_code.unwrap_or(OWN_FAILURE);
        take(report);
    }

    let mut report = merger.finish();
    let coverage = report.coverage.get_or_insert_default();
    if !options.no_aggregate_by_file {
        aggregate_by_file(coverage);
    }
    if coverage.totals().lines.total == 0 {
        warn(log, "no line was measured; check --modules and --sources, and that the program has debug information");
    }
    let listing = listing(coverage);
    if options.verbose {
        terminal::say(&listing);
    }
    let summary = tapline_report::summary(&report, &std::env::current_dir().unwrap_or_default());
    terminal::say(&summary);
    log.extend([listing, summary]);

    for path in exports.write(&report, &heading)? {
        terminal::note(format!("wrote {}", path.display()));
        *log += &format!("wrote {}\n", path.display());
    }
    Ok(exit_code)
}

fn load(path: &Path) -> Result<Report> {
    let report = tapline_report::load(path)?;
    if report.coverage.is_none() {
        bail!("{} holds no coverage; give --input_coverage a .cov file", path.display());
    }
    Ok(report)
}

fn measure(settings: &Settings, log: &mut String) -> Result<Report> {
    let mut run = Run::start(settings)?;
    let outcome = run.watch(|_| ());
    let mut exit_code = run.exit_code();
    if let Some(failure) = outcome.failures.into_iter().next() {
        return Err(failure);
    }
    if outcome.foreign_traps > 0 {
        let count = counted(outcome.foreign_traps, "breakpoint");
        warn(
            log,
            &format!(
                "skipped {count} of the program's own, such as a failed assertion; --stop_on_assert passes them on"
            ),
        );
        exit_code = Some(STATUS_BREAKPOINT);
    }
    let mut report = outcome.report;
    report.runs[0].exit_code = exit_code;
    Ok(report)
}

fn warn(log: &mut String, message: &str) {
    terminal::warning(message);
    *log += &format!("warning: {message}\n");
}

/// Each module, with the lines that ran in each of its files.
fn listing(coverage: &Coverage) -> String {
    let mut text = String::new();
    for module in &coverage.modules {
        text += &format!("module {}\n", printable(&module.path));
        for file in &module.files {
            let lines = file.totals().lines;
            text += &format!("  {}/{} {}\n", lines.covered, lines.total, printable(&file.path));
        }
    }
    text
}

/// Visual Studio closes the console when the tool ends.
fn wait_for_key() {
    terminal::set_quiet(false);
    terminal::note("press a key to finish");
    let is_raw = io::stdin().is_terminal() && crossterm::terminal::enable_raw_mode().is_ok();
    let _ = io::stdin().read(&mut [0; 4]);
    if is_raw {
        let _ = crossterm::terminal::disable_raw_mode();
    }
}
