use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tapline_model::samples::{covering, file};
use tapline_model::{Error, merge};

use super::*;

fn heading(name: &str, exit_code: i32) -> Heading {
    Heading { name: name.into(), exit_code }
}

fn coverage(modules: Vec<(&str, Vec<CoveredFile>)>) -> Coverage {
    let modules = modules.into_iter().map(|(path, files)| CoveredModule { path: path.into(), files }).collect();
    Coverage { modules, ..Coverage::default() }
}

/// A header that two modules share, and a module without lines.
fn two_modules() -> Coverage {
    coverage(vec![
        (r"C:\bin\app.exe", vec![file(r"C:\src\ä & b.cpp", &[1, 300], &[2]), file(r"D:\lib\both.h", &[5], &[6])]),
        (r"C:\bin\lib.dll", vec![file(r"D:\lib\both.h", &[6], &[5, 7])]),
        (r"C:\Windows\System32\ntdll.dll", vec![]),
    ])
}

fn read(bytes: &[u8]) -> tapline_model::Result<Report> {
    cov::read(Path::new("old.cov"), bytes)
}

#[test]
fn zeros_and_false_are_written() {
    let bytes = binary(&heading("a", 0), &coverage(vec![("m", vec![file("f", &[], &[7])])]));
    let header = b"\x07\x0a\x01a\x10\x00\x18\x01";
    let module = b"\x0e\x0a\x01m\x12\x09\x0a\x01f\x12\x04\x08\x07\x10\x00";
    assert_eq!(bytes, [&b"\xdc\xf6\xc6\x84\x05"[..], header, module].concat());
}

#[test]
fn what_is_written_is_read_back() {
    let crashed = heading("app.exe", 0xC000_0005_u32 as i32);
    let report = read(&binary(&crashed, &two_modules())).unwrap();
    assert_eq!(Heading::of([&report]), crashed);
    assert_eq!(report.coverage, Some(two_modules()));
}

#[test]
fn every_shorter_file_is_cut_short_and_a_longer_one_is_damaged() {
    let bytes = binary(&heading("app.exe", 0), &two_modules());
    for length in 1..bytes.len() {
        assert!(cov::starts_like(&bytes[..length]));
        assert!(matches!(read(&bytes[..length]), Err(Error::Truncated { .. })), "at {length}");
    }
    assert!(matches!(read(&bytes.repeat(2)), Err(Error::Damaged { .. })));
}

#[test]
fn a_huge_module_count_reserves_nothing() {
    let bytes = b"\xdc\xf6\xc6\x84\x05\x0e\x0a\x00\x10\x00\x18\xff\xff\xff\xff\xff\xff\xff\xff\x7f";
    assert!(matches!(read(bytes), Err(Error::TooLarge { .. })));
}

#[test]
fn the_last_failure_is_the_exit_code() {
    let reports = [("a.exe", 3), ("b.exe", -1), ("c.exe", 0)]
        .map(|(name, code)| read(&binary(&heading(name, code), &Coverage::default())).unwrap());
    assert_eq!(Heading::of(&reports), heading("c.exe", -1));
}

#[test]
fn versions_of_a_file_are_written_as_one() {
    let version = |checksum: &str, hit, missed| {
        covering("/app", vec![CoveredFile { checksum: Some(checksum.into()), ..file("/a.c", &[hit], &[missed]) }])
    };
    let merged = merge(vec![version("old", 1, 2), version("new", 2, 3)]).coverage.unwrap();
    let report = read(&binary(&Heading::default(), &merged)).unwrap();
    assert_eq!(report.coverage, Some(coverage(vec![("/app", vec![file("/a.c", &[1, 2], &[3])])])));
}

#[test]
fn cobertura_counts_a_shared_file_once_per_module() {
    let mut coverage = two_modules();
    aggregate_by_file(&mut coverage);
    let xml = String::from_utf8(cobertura(&coverage, 1_700_000_000)).unwrap();
    let xml: String = xml.lines().map(str::trim).collect();
    let rest = r#"branch-rate="0" complexity="0""#;
    let third = "0.6666666666666666";
    let shared = format!(
        r#"<class name="both.h" filename="lib\both.h" line-rate="{third}" {rest}><methods/><lines><line number="5" hits="1"/><line number="6" hits="1"/><line number="7" hits="0"/></lines></class>"#
    );
    assert_eq!(xml.matches(&shared).count(), 2, "{xml}");
    for part in [
        &format!(r#"<coverage line-rate="{third}" {rest} branches-covered="0" branches-valid="0" "#),
        r#"timestamp="1700000000" lines-covered="6" lines-valid="9" version="0">"#,
        "<sources><source>C:</source><source>D:</source></sources>",
        &format!(r#"<package name="C:\bin\lib.dll" line-rate="{third}" {rest}><classes>"#),
        r#"name="ä &amp; b.cpp" filename="src\ä &amp; b.cpp""#,
    ] {
        assert!(xml.contains(part), "no {part} in {xml}");
    }
    assert!(!xml.contains("ntdll"));
}

#[test]
fn cobertura_takes_other_roots_and_no_lines() {
    let files = vec![file("/src/a.c", &[], &[]), file(r"\\host\share\b.c", &[], &[]), file("c.c", &[], &[])];
    let xml = String::from_utf8(cobertura(&coverage(vec![("/app", files)]), 0)).unwrap();
    for part in
        [r#"<coverage line-rate="1""#, ">/<", r">\\host<", r#""src/a.c""#, r#""share\b.c""#, r#"filename="c.c""#]
    {
        assert!(xml.contains(part), "no {part} in {xml}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_changed_file_is_read_or_refused_by_name(changes: [(prop::sample::Index, u8); 2]) {
        let mut bytes = binary(&heading("app.exe", 0), &two_modules());
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        match read(&bytes) {
            Ok(report) => prop_assert!(!cobertura(&report.coverage.unwrap(), 0).is_empty()),
            Err(error) => prop_assert!(error.to_string().starts_with("old.cov is ")),
        }
    }
}
