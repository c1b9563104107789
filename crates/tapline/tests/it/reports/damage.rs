//! Whatever a user's file holds, the outcome is success or an error that names it.

use std::path::Path;

use tapline_cover::AddedLines;
use tapline_leaks::{CustomAllocator, Suppressions};
use tapline_model::merge;
use tapline_report::{Diff, DiffFormat, Format, Options, load, summary};
use testkit::prelude::*;

use super::mutation::try_mutations;

const FORMAT_1: &str = include_str!("../../../../model/src/store/format-1.json");
const RESULT: &str = include_str!("../../../../model/src/store/format-2.json");

fn try_files<E: ToString>(original: impl AsRef<[u8]>, read: impl Fn(&Path) -> Result<(), E>) {
    let scratch = Scratch::new();
    try_mutations(original.as_ref(), "given", |bytes| {
        read(&scratch.write("given", bytes)).map_err(|error| error.to_string())
    });
}

/// What loads must also survive every report, merge and comparison.
fn try_results(result: &str, format: Option<Format>) {
    let (scratch, options) = (Scratch::new(), Options::default());
    let sound = load(&scratch.write("sound", result)).unwrap();
    let original = format.map_or(result.into(), |format| format.render(&sound, &options).unwrap());
    try_files(original, |path| {
        let report = load(path)?;
        for report in [&report, &merge(vec![sound.clone(), report.clone()])] {
            summary(report, scratch.path());
            Format::ALL.iter().for_each(|format| _ = format.render(report, &options));
        }
        let diff = Diff::of(vec![report.clone(), sound.clone(), sound.clone(), report]);
        [DiffFormat::Text, DiffFormat::Json, DiffFormat::Html]
            .iter()
            .for_each(|&format| _ = diff.render(format, &options));
        tapline_model::Result::Ok(())
    });
}

/// These are read by the command line itself.
fn try_settings(original: &str, words: &str) {
    let scratch = Scratch::new();
    scratch.write("result.json", RESULT);
    try_files(original, |path| {
        let run = System::HOST.tapline(words).arg(path).dir(&scratch).run();
        assert!(!run.stderr.contains("panicked"), "{run}");
        // Settings that were read may still name what is not there.
        if run.stderr.contains("error:") && run.stderr.contains("given") { Err(run.stderr.clone()) } else { Ok(()) }
    });
}

#[test]
fn mutated_results() {
    try_results(RESULT, None);
}

#[test]
fn mutated_results_of_format_1() {
    try_results(FORMAT_1, None);
}

#[test]
fn mutated_cov_files() {
    try_results(RESULT, Some(Format::Occ));
}

#[test]
fn mutated_leakdiag_logs() {
    try_results(RESULT, Some(Format::Leakdiag));
}

#[test]
fn mutated_diffs() {
    let diff = "diff --git a/a.c b/a.c\n--- a/a.c\n+++ \"b/\\303\\244.c\"\n@@ -1,3 +1,3 @@ f()\n one\n-two\n+2\n\n\
        @@ -9 +9,2 @@\n nine\n+ten\n\\ No newline at end of file\n--- lib\\b.c\t(1)\n+++ lib\\b.c\t(2)\n@@ -3,0 +4 @@\n+4\n";
    try_files(diff, |path| AddedLines::read(path, None).map(drop));
}

#[test]
fn mutated_suppressions() {
    let rules = "# Known.\nleak:^Pool::get(int)$\n{\n name\n Memcheck:Leak\n match-leak-kinds: definite,possible\n \
        fun:malloc\n ...\n obj:*/libc.so.6\n src:a.c:12\n}\n{\n other\n Memcheck:Addr4\n fun:f\n}\n";
    try_files(rules, |path| Suppressions::none().add_file(path));
}

#[test]
fn mutated_custom_allocators() {
    // clap puts the option's name before these messages.
    let parse = |bytes: &[u8]| String::from_utf8_lossy(bytes).parse::<CustomAllocator>().map(drop);
    try_mutations(b"realloc:Pool2::grow(this, ptr, size, _) as grow", " ", parse);
}

#[test]
fn mutated_tapline_toml() {
    let settings = "duration = '30s'\nexport = ['text']\n[leaks]\nmin-size = '4K'\nstack-depth = 8\n\
        stack-walk = 'Unwind'\nallocators = 'crt,heap'\n[cover]\ninclude = ['./src/**/*.c']\nfail-under = 50.5\n\
        exclude-line = ['(?<!x)a{2}']\nsubstitute-path = ['/src=here']\n";
    try_settings(settings, "report result.json --export text --config");
}

#[test]
fn mutated_occ_config_files() {
    let settings = "# All.\nsources=..\\src*1\nexcluded_line_regex=\\s*(a{2}|b)\ncover_children=true\n\
        substitute_pdb_source_path=C:\\old?new\nexport_type=binary\n";
    try_settings(settings, "occ --export_type binary --input_coverage result.json --config_file");
}
