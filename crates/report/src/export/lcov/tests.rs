use tapline_model::Way::{NotTaken, Taken, Unmeasured};
use tapline_model::samples::*;

use super::*;

/// The export's lines that start with `start`, without it.
fn records(files: &[CoveredFile], start: &str) -> Vec<String> {
    let text = String::from_utf8(write(files, &Root::default())).unwrap();
    text.lines().filter_map(|line| line.strip_prefix(start)).map(String::from).collect()
}

#[test]
fn branches_that_a_line_did_not_reach_are_listed_beside_a_taken_way() {
    let branches = vec![branch(1, &[Unmeasured, Unmeasured]), branch(2, &[Taken]), branch(3, &[NotTaken])];
    let files = [CoveredFile { branches, ..file("/a.c", &[1, 2], &[3]) }];
    assert_eq!(records(&files, "BRDA:"), ["2,0,0,1", "2,1,0,0", "2,1,1,0", "3,0,0,-"]);
    assert_eq!(records(&files, "DA:"), ["1,1", "2,1", "3,0"]);
    assert!(caveats(&files, &Root::default()).is_empty());
}

#[test]
fn with_no_taken_way_in_the_file_the_line_gets_one_and_stays_hit() {
    let files = [CoveredFile { branches: vec![branch(2, &[NotTaken, NotTaken])], ..file("/a.c", &[1, 2], &[]) }];
    assert_eq!(records(&files, "BRDA:"), ["2,0,0,0", "2,0,1,0", "2,1,0,1"]);
    assert_eq!(records(&files, "DA:"), ["1,1", "2,1"]);
    assert!(records(&files, "#")[0].contains("adds a taken way to line 2 of /a.c"));
}

#[test]
fn a_function_is_listed_on_its_first_line_with_code() {
    let functions = vec![function("f", 1..=4, true), function("g", 6..=9, false)];
    assert_eq!(records(&[CoveredFile { functions, ..file("/a.c", &[2, 3], &[8]) }], "FN:"), ["2,f", "8,g"]);
}

#[test]
fn only_a_lambda_within_a_function_is_named_as_one() {
    let functions = vec![
        function("apply<main::{lambda()#1}>(int)", 1..=1, true),
        function("global::{lambda()#1}::operator()() const", 2..=2, false),
        function("main", 3..=6, true),
        function("main::$_0::operator()() const", 4..=4, false),
        function("main::<lambda_1>::operator()", 5..=5, false),
    ];
    let expected = [
        "1,apply<main::{lambda ()#1}>(int)",
        "2,global::{lambda ()#1}::operator()() const",
        "3,main",
        "4,main::$_0::operator()() const {lambda()}",
        "5,main::<lambda_1>::operator() {lambda()}",
    ];
    assert_eq!(records(&[CoveredFile { functions, ..file("/a.cpp", &[1, 3, 4, 5, 6], &[2]) }], "FN:"), expected);
}

#[test]
fn a_function_that_the_following_lines_contradict_joins_one_that_ran() {
    let functions = vec![function("main", 1..=4, true), function("main::Local::get()", 2..=2, false)];
    let cpp = CoveredFile { functions, ..file("/a.cpp", &[1, 3], &[2]) };
    let rust = CoveredFile { path: "/a.rs".into(), ..cpp.clone() };
    let expected = ["1,main", "1,main::Local::get() (line 2)", "1,main", "2,main::Local::get()"];
    assert_eq!(records(&[cpp, rust], "FN:"), expected);
}

#[test]
fn no_two_functions_share_a_name() {
    let functions = [("f;", 1), ("f,", 2), ("f;", 2), ("", 2)].map(|(name, line)| function(name, line..=line, true));
    let files = [CoveredFile { functions: functions.into(), ..file("/a.c", &[1, 2], &[]) }];
    assert_eq!(records(&files, "FN:"), ["1,f;", "2,f; (line 2)", "2,f; (line 2) #2", "2,(line 2)"]);
}

#[test]
fn a_source_that_was_never_found_is_left_out_unless_all_are() {
    let measured_elsewhere = CoveredFile { checksum: Some("0".into()), ..file("/no/a.c", &[1], &[]) };
    let restored = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let files = [file("/no/grammar.y", &[1], &[]), measured_elsewhere, file(restored, &[1], &[])];
    assert_eq!(records(&files, "SF:"), ["/no/a.c", &Root::default().portable(restored)]);
    assert_eq!(records(&files, "#"), ["/no/grammar.y does not exist, so the LCOV export leaves it out"]);
    assert_eq!(records(&files[..1], "SF:"), ["/no/grammar.y"]);
}
