use std::sync::Arc;

use tapline_core::{Gap, GapKind};
use tapline_model::samples::*;
use tapline_model::*;

use super::*;

fn checked() -> Report {
    let sites = vec![site("leak", Kind::Lost, 800), site("cache", Kind::Reachable, 64)];
    Report { leaks: leaking(sites).leaks, ..covering("/project/app", vec![checked_file()]) }
}

fn render(format: Format, report: &Report) -> String {
    String::from_utf8(format.render(report, &Options::default()).unwrap()).unwrap()
}

#[test]
fn lcov_has_functions_and_every_way() {
    let expected = "TN: SF:src/app.c FN:3,used(int;_char) FN:12,unused FNDA:1,used(int;_char) FNDA:0,unused FNF:2 FNH:1 \
        BRDA:4,0,0,1 BRDA:4,0,1,0 BRDA:5,0,0,0 BRDA:5,0,1,1 BRDA:5,1,0,0 BRDA:5,1,1,0 BRDA:12,0,0,- BRDA:12,0,1,- \
        BRF:8 BRH:2 DA:3,1 DA:4,1 DA:5,1 DA:6,0 DA:9,1 DA:12,0 DA:14,0 LF:7 LH:4 end_of_record ";
    assert_eq!(render(Format::Lcov, &checked()).replace(' ', "_").replace('\n', " "), expected);
}

#[test]
fn the_xml_formats_count_an_unmeasured_way_as_not_taken() {
    let (cobertura, sonar) = (render(Format::Cobertura, &checked()), render(Format::Sonar, &checked()));
    for (xml, expected) in [
        (&cobertura, r#"lines-covered="4" lines-valid="7" branches-covered="2" branches-valid="8""#),
        (&cobertura, "<source>/project</source>"),
        (&cobertura, r#"<line number="3" hits="1" branch="false"/>"#),
        (&cobertura, r#"<line number="5" hits="1" branch="true" condition-coverage="50% (1/2)"/>"#),
        (&cobertura, r#"<line number="9" hits="1" branch="true" condition-coverage="0% (0/2)"/>"#),
        (&sonar, r#"<file path="src/app.c">"#),
        (&sonar, r#"<lineToCover lineNumber="3" covered="true"/>"#),
        (&sonar, r#"<lineToCover lineNumber="4" covered="true" branchesToCover="2" coveredBranches="1"/>"#),
        (&sonar, r#"<lineToCover lineNumber="9" covered="true" branchesToCover="2" coveredBranches="0"/>"#),
    ] {
        assert!(xml.contains(expected), "no {expected} in {xml}");
    }
}

#[test]
fn a_cobertura_method_has_the_lines_up_to_its_end_or_to_the_next() {
    let endless = |name, line| CoveredFunction { end_line: None, ..function(name, line..=line, true) };
    let functions = vec![
        function("f<int>(int (*)(char)) const", 1..=2, true),
        function("f<char>(char)", 1..=2, false),
        endless("(anonymous namespace)::g", 5),
        endless("<lambda_1>::operator()", 7),
        endless("<lambda_1>::operator()", 9),
    ];
    let file =
        CoveredFile { functions, branches: vec![branch(1, &[Way::Taken])], ..file("/a", &[1, 3, 5, 7, 9], &[2, 6]) };
    let xml = render(Format::Cobertura, &covering("/app", vec![file]));
    let brief = |method: &str| {
        let values: Vec<_> = method.split('"').skip(1).step_by(2).collect();
        let numbers = method.split("number=\"").skip(1).map(|rest| &rest[..1]);
        format!("{} | {}", values[..4].join(" | "), numbers.collect::<String>())
    };
    let methods: Vec<_> = xml.split("</methods>").next().unwrap().split("<method ").skip(1).map(brief).collect();
    let expected = [
        "f&lt;char&gt; | (char) | 0 | 0 | 12",
        "f&lt;int&gt; | (int (*)(char)) const | 0.5 | 1 | 12",
        "(anonymous namespace)::g |  | 0.5 | 0 | 56",
        "&lt;lambda_1&gt;::operator() |  | 1 | 0 | 7",
        "&lt;lambda_1&gt;::operator() (line 9) |  | 1 | 0 | 9",
    ];
    assert_eq!(methods, expected);
}

#[test]
fn statements_without_code_are_in_no_export() {
    let root = Root::default();
    let exports =
        |files: &[_]| [lcov::write(files, &root), cobertura::write(files, &[], &root), sonar::write(files, &root)];
    let with = |file| CoveredFile { optimized_out: vec![7, 13], ..file };
    assert_eq!(exports(&[with(checked_file()), with(file("/b.c", &[], &[]))]), exports(&[checked_file()]));
}

#[test]
fn paths_are_relative_to_the_project_with_forward_slashes() {
    let mut report = covering("app.exe", vec![file(r"c:\work\Src\a.c", &[1], &[]), file(r"D:\sdk\b.h", &[1], &[])]);
    report.runs[0].directory = r"C:\Work".into();
    report.runs.insert(0, Run { directory: "/somewhere/else".into(), ..run() });
    let sources = |lcov: String| lcov.lines().filter_map(|line| line.strip_prefix("SF:")).collect::<Vec<_>>().join(" ");
    assert_eq!(sources(render(Format::Lcov, &report)), "Src/a.c D:/sdk/b.h");
    let options = Options { root: Some(r"d:\".into()), ..Options::default() };
    assert_eq!(
        sources(String::from_utf8(Format::Lcov.render(&report, &options).unwrap()).unwrap()),
        "c:/work/Src/a.c sdk/b.h"
    );
}

#[test]
fn sarif_has_the_leaks_and_the_sites_that_never_ran() {
    let log: serde_json::Value = serde_json::from_str(&render(Format::Sarif, &checked())).unwrap();
    let results = log["runs"][0]["results"].as_array().unwrap();
    let brief = |result: &serde_json::Value| {
        let place = &result["locations"][0]["physicalLocation"];
        format!(
            "{} {} {} {}",
            result["ruleId"], result["level"], place["artifactLocation"]["uri"], place["region"]["startLine"]
        )
    };
    let expected = [r#""lost" "error" "src/app.c" 4"#, r#""unrun-allocation-site" "note" "src/app.c" 14"#];
    assert_eq!(results.iter().map(brief).collect::<Vec<_>>(), expected);
}

#[test]
fn folded_stacks_run_from_the_kind_to_the_allocator() {
    let report = leaking(vec![site("f<[u8; 4]>", Kind::Lost, 8), site("f<[u8; 4]>", Kind::Lost, 2)]);
    assert_eq!(render(Format::Folded, &report), "lost;_start;main;f<[u8: 4]>;malloc 10\n");
}

#[test]
fn no_name_can_break_out_of_any_format() {
    const NASTY: &str = "</script><img>\"&\x1b[2J\nDA:1,1\u{ffff}";
    let mut report = Report { gaps: vec![Gap::new(GapKind::Other, NASTY, NASTY)], ..checked() };
    report.runs[0].command = vec![NASTY.into()];
    let site = &mut report.leaks.as_mut().unwrap().sites[0];
    site.allocator = NASTY.into();
    site.frames[0] = Arc::new(Frame { file: Some(NASTY.into()), ..(*frame(NASTY, 1)).clone() });
    let file = &mut report.coverage.as_mut().unwrap().modules[0].files[0];
    (file.path, file.functions[1].name) = (NASTY.into(), NASTY.into());

    for format in
        [Format::Html, Format::Text, Format::Lcov, Format::Cobertura, Format::Sonar, Format::Sarif, Format::Folded]
    {
        let output = render(format, &report);
        assert!(!output.contains('\x1b') && !output.contains("\nDA:1,1"), "{format}");
        assert!(
            !output.contains("<img>") || !matches!(format, Format::Html | Format::Cobertura | Format::Sonar),
            "{format}"
        );
        assert!(!output.contains('\u{ffff}') || !matches!(format, Format::Cobertura | Format::Sonar), "{format}");
    }
}

#[test]
fn an_export_of_what_was_not_measured_is_an_error() {
    let error = Format::Lcov.render(&leaking(vec![]), &Options::default()).unwrap_err();
    assert!(error.to_string().contains("`tapline cover`"));
}

#[test]
fn an_export_splits_at_its_first_colon() {
    let destination = |text: &str| text.parse::<Export>().unwrap().destination;
    assert_eq!(destination(r"LCOV:C:\out.info"), Destination::Path(r"C:\out.info".into()));
    assert_eq!((destination("text:-"), destination("text")), (Destination::Stdout, Destination::Folder));
    assert!("pdf".parse::<Export>().unwrap_err().contains("html, text, lcov"));
}
