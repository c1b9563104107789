use tapline_core::GapKind;

use crate::samples::*;
use crate::*;

fn files_of(report: &Report) -> Vec<CoveredFile> {
    report.coverage.as_ref().unwrap().files()
}

#[test]
fn a_static_library_in_two_programs_counts_once() {
    let other = CoveredFile { hit: vec![3, 6], missed: vec![4, 5, 9, 12, 14], ..checked_file() };
    let merged = merge(vec![covering("/a", vec![checked_file()]), covering("/b", vec![other])]);
    let expected = CoveredFile { hit: vec![3, 4, 5, 6, 9], missed: vec![12, 14], ..checked_file() };
    assert_eq!(files_of(&merged), [expected]);
}

#[test]
fn windows_spellings_of_one_file_are_one_file() {
    let reports = vec![
        covering(r"C:\App.exe", vec![file(r"C:\Src\Main.cpp", &[1], &[2])]),
        covering("c:/app.exe", vec![file("c:/src/main.cpp", &[2], &[1])]),
    ];
    assert_eq!(files_of(&merge(reports)), [file(r"C:\Src\Main.cpp", &[1, 2], &[])]);
}

#[test]
fn mapped_windows_paths_meet_their_linux_twins_whatever_their_case() {
    let mut reports = vec![
        covering("app.exe", vec![file(r"d:\ci\src\main.cpp", &[1], &[2]), file(r"d:\cider\x.c", &[1], &[])]),
        covering("app", vec![file("/build/src/Main.cpp", &[2], &[1])]),
    ];
    map_paths(&mut reports, &[r"D:\CI=/project/".parse().unwrap(), "/build=/project".parse().unwrap()]);
    assert_eq!(
        files_of(&merge(reports)),
        [file("/project/src/Main.cpp", &[1, 2], &[]), file(r"d:\cider\x.c", &[1], &[])]
    );
}

#[test]
fn a_source_that_differed_is_a_gap_and_a_missing_one_is_not() {
    let with = |checksum: Option<&str>| {
        covering("/a", vec![CoveredFile { checksum: checksum.map(Into::into), ..checked_file() }])
    };
    assert_eq!(merge(vec![with(Some("1")), with(None)]).gaps, []);
    let gaps = merge(vec![with(Some("1")), with(Some("2"))]).gaps;
    assert_eq!(
        gaps.iter().map(|gap| (gap.kind, &*gap.subject)).collect::<Vec<_>>(),
        [(GapKind::Source, "/project/src/app.c")]
    );
}

#[test]
fn jumps_are_united_only_where_a_line_has_the_same_shape() {
    use Way::*;
    let build = |jumps: &[(u32, u32, &[Way])]| {
        let branches = jumps
            .iter()
            .map(|&(line, index, ways)| Branch { line, index, ways: ways.into(), leads_to: Vec::new() })
            .collect();
        covering("/app", vec![CoveredFile { branches, ..file("/a.c", &[1, 2], &[]) }])
    };
    let one = build(&[(1, 0, &[Taken, NotTaken]), (2, 0, &[Taken, NotTaken])]);
    let other = build(&[(1, 0, &[NotTaken, Taken]), (2, 0, &[NotTaken, Taken]), (2, 1, &[NotTaken, Unmeasured])]);
    let ways = files_of(&merge(vec![one, other]))[0].ways_by_line();
    assert_eq!((ways[&1], ways[&2]), (Ratio { covered: 2, total: 2 }, Ratio { covered: 2, total: 6 }));
}

#[test]
fn runs_with_the_same_pid_add_up_but_snapshots_of_one_run_do_not() {
    let mut elsewhere = leaking(vec![site("grow", Kind::Lost, 5)]);
    elsewhere.runs[0].started_ms += 1;
    let early = snapshot(1, vec![site("grow", Kind::Reachable, 10), site("brief", Kind::Reachable, 7)]);
    let merged = merge(vec![snapshot(2, vec![site("grow", Kind::Lost, 20)]), elsewhere, early]);

    let leaks = merged.leaks.unwrap();
    assert_eq!(
        (leaks.of_kind(Kind::Lost).bytes, leaks.of_kind(Kind::Reachable).bytes, leaks.allocations()),
        (25, 0, 2400)
    );
    assert_eq!(merged.history.moments.iter().map(|moment| moment.total.bytes).collect::<Vec<_>>(), [17, 20]);
    assert_eq!(merged.history.stacks.keys().collect::<Vec<_>>(), ["brief", "grow"]);
}

#[test]
fn a_result_with_symbols_wins_over_the_same_one_without() {
    let named = leaking(vec![site("f", Kind::Lost, 8)]);
    let bare = leaking(vec![Site { frames: vec![Default::default(); 3], ..site("f", Kind::Lost, 8) }]);
    assert_eq!(merge(vec![named.clone(), bare]), named);
}

#[test]
fn stacks_still_share_their_frames_after_their_paths_have_moved() {
    let mut reports = [leaking(vec![site("f", Kind::Lost, 8); 2])];
    map_paths(&mut reports, &["/project=/moved".parse().unwrap()]);
    let sites = &reports[0].leaks.as_ref().unwrap().sites;
    assert_eq!(sites[0].frames[0].file.as_deref(), Some("/moved/src/app.c"));
    assert!(std::sync::Arc::ptr_eq(&sites[0].frames[0], &sites[1].frames[0]));
}
