use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tapline_model::samples::*;
use tapline_model::{Kind, Report};
use tempfile::tempdir;

use crate::{Export, Options, Output, load};

/// As the first release wrote it. It must load for ever, so it is never regenerated.
const FORMAT_1: &str = include_str!("../../../model/src/store/format-1.json");

fn load_bytes(bytes: impl AsRef<[u8]>) -> Result<Report, String> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("given.json"), bytes).unwrap();
    load(&folder.path().join("given.json")).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, reason: &str) {
    let message = load_bytes(bytes).unwrap_err();
    assert!(message.contains("given.json") && message.contains(reason), "{message}");
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name != ".tapline-files");
    names.sort();
    names
}

#[test]
fn every_field_of_format_1_is_read_and_written_back() {
    let written = serde_json::to_value(load_bytes(FORMAT_1).unwrap()).unwrap();
    assert_holds(&written, &serde_json::from_str(FORMAT_1).unwrap());
}

/// Later versions may add fields.
fn assert_holds(written: &serde_json::Value, original: &serde_json::Value) {
    use serde_json::Value::{Array, Object};
    match original {
        Object(fields) => fields.iter().for_each(|(name, field)| assert_holds(written.get(name).expect(name), field)),
        Array(items) => items.iter().enumerate().for_each(|(at, item)| assert_holds(&written[at], item)),
        _ => assert_eq!(written, original),
    }
}

#[test]
fn a_result_that_an_editor_saved_again_still_opens() {
    let clean = load_bytes(FORMAT_1);
    let windows = format!("\u{feff}\r\n{}", FORMAT_1.replace('\n', "\r\n"));
    assert_eq!(load_bytes(&windows), clean);
    assert_eq!(load_bytes(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), clean);
    assert_eq!(load_bytes(windows.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()), clean);
}

#[test]
fn the_required_fields_are_enough() {
    let site =
        |line| format!(r#"{{"pid":1,"kind":"lost","family":"crt","blocks":1,"bytes":8,"frames":[{{"line":{line}}}]}}"#);
    let report =
        load_bytes(format!(r#"{{"format":1,"leaks":{{"sites":[{},{}]}},"coverage":{{}}}}"#, site(4), site(5))).unwrap();
    let sites = &report.leaks.as_ref().unwrap().sites;
    assert_ne!(sites[0].stack_id, sites[1].stack_id);
    assert!(crate::summary(&report, Path::new("/")).contains("Leaked 16 bytes in 2 blocks"));
}

#[test]
fn bad_files_are_refused_by_name_and_reason() {
    assert_refused(r#"{"format":2,"leaks":"reshaped"}"#, "has format 2");
    assert_refused(FORMAT_1.replace(r#""format": 1"#, r#""format": 3"#), "has format 3");
    for foreign in
        [r#"{"name":"package"}"#, r#"{"format":"yaml"}"#, r#"{"format":1}"#, "[1]", "TN:\nSF:a.c\n", "\x7fELF\0"]
    {
        assert_refused(foreign, "is not a tapline result");
    }
    assert_refused(FORMAT_1.replace(r#""lost""#, r#""mislaid""#), "is damaged: unknown variant `mislaid`");
    assert_refused(FORMAT_1.replace(r#""run": 0"#, r#""run": 5"#), "refers to run 5");
    assert_refused(FORMAT_1.replace(r#""missed": [23]"#, r#""missed": [12]"#), "both hit and missed");
    assert_refused(format!(r#"{{"format":1,"gaps":{}"#, "[".repeat(100_000)), "given.json");
    assert_refused(
        FORMAT_1.replacen(r#""frames": ["#, &format!(r#""frames": [{}"#, "{},".repeat(10_000)), 1),
        "10000 frames",
    );
}

#[test]
fn a_result_cut_at_any_byte_is_called_cut_short() {
    let whole = FORMAT_1.trim_end().as_bytes();
    (0..whole.len()).step_by(7).for_each(|length| assert_refused(&whole[..length], "is cut short"));
}

#[cfg(unix)]
#[test]
fn endless_and_huge_files_are_refused_without_being_read() {
    assert!(load(Path::new("/dev/zero")).unwrap_err().to_string().contains("is not a tapline result"));
    let huge = tempfile::NamedTempFile::new().unwrap();
    fs::write(&huge, "{").unwrap();
    huge.as_file().set_len(3 << 30).unwrap();
    assert!(load(huge.path()).unwrap_err().to_string().contains("limit of 2 GiB"));
}

#[test]
fn a_new_run_replaces_only_what_tapline_wrote() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let folded: Export = "folded".parse().unwrap();
    let first = Output::open(folder, &[]).unwrap();
    (1..=4).for_each(|number| _ = first.folder.save(&snapshot(number, vec![])).unwrap());
    first.export(&folded, &leaking(vec![site("old", Kind::Lost, 8)]), &Options::default()).unwrap();
    fs::write(folder.join("snapshot-3.json"), "edited by the user").unwrap();
    fs::copy(folder.join("snapshot-2.json"), folder.join("snapshot-kept.json")).unwrap();
    fs::write(folder.join("lcov.info"), "the user's").unwrap();

    let refusal = Output::open(folder, &["lcov".parse().unwrap()]).err().unwrap().to_string();
    assert!(refusal.contains("lcov.info is not a file that tapline wrote"), "{refusal}");

    let second = Output::open(folder, std::slice::from_ref(&folded)).unwrap();
    second.folder.begin_run();
    assert!(folder.join("snapshot-4.json").exists(), "a run that fails early must cost nothing");
    second.folder.save(&snapshot(1, vec![])).unwrap();
    second.folder.save(&leaking(vec![])).unwrap();
    second.export(&folded, &leaking(vec![]), &Options::default()).unwrap();
    assert!(second.folder.save(&snapshot(3, vec![])).is_err());
    let expected =
        ["lcov.info", "result.json", "snapshot-1.json", "snapshot-3.json", "snapshot-kept.json", "stacks.folded"];
    assert_eq!(names_in(folder), expected);
    assert_eq!(fs::read_to_string(folder.join("snapshot-3.json")).unwrap(), "edited by the user");
    assert_eq!(fs::read_to_string(folder.join("stacks.folded")).unwrap(), "");
}

#[test]
fn a_folder_that_lost_its_hidden_files_can_be_used_again() {
    let folder = tempdir().unwrap();
    let html: [Export; 1] = ["html".parse().unwrap()];
    let output = Output::open(folder.path(), &html).unwrap();
    output.folder.save(&leaking(vec![])).unwrap();
    output.export(&html[0], &leaking(vec![]), &Options::default()).unwrap();
    fs::remove_file(folder.path().join(".tapline-files")).unwrap();
    assert!(Output::open(folder.path(), &html).is_ok());
}

#[test]
fn a_place_that_cannot_be_written_is_noticed_on_opening() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("file");
    fs::write(&file, "").unwrap();
    assert!(Output::open(&file.join("out"), &[]).err().unwrap().to_string().starts_with("cannot write"));
    for path in [file.join("lcov.info"), folder.path().to_owned()] {
        let export = format!("lcov:{}", path.display()).parse().unwrap();
        assert!(Output::open(folder.path(), &[export]).err().unwrap().to_string().starts_with("cannot write"));
    }
    assert_eq!(names_in(folder.path()), ["file"]);
}

#[test]
fn a_result_that_lost_a_key_does_not_pass_for_a_clean_one() {
    for key in ["sites", "gaps", "leaks", "coverage"] {
        assert_refused(FORMAT_1.replace(&format!("\"{key}\""), "\"lost\""), &format!("missing field `{key}`"));
    }
}

#[test]
fn a_flood_of_empty_entries_is_refused_before_it_is_parsed() {
    assert_refused(format!(r#"{{"format":1,"runs":[{}"#, "{}".repeat(20_000_000)), "limit of 20,000,000 entries");
}

#[test]
fn a_result_that_is_too_large_to_load_is_written_and_called_so() {
    let folder = tempdir().unwrap();
    let output = Output::open(folder.path(), &[]).unwrap();
    assert!(output.folder.save(&leaking(vec![])).unwrap().excess.is_none());
    let saved = output.folder.save(&covering(&"{".repeat(20_000_000), vec![])).unwrap();
    assert_eq!(saved.excess.unwrap().to_string(), load(&saved.path).unwrap_err().to_string());
}

#[test]
fn each_result_is_handed_over_before_the_next_is_read() {
    let folder = tempdir().unwrap();
    let paths = ["1.json", "2.json"].map(|name| folder.path().join(name));
    fs::write(&paths[0], FORMAT_1).unwrap();
    let mut count = 0;
    let take = |_| {
        count += 1;
        fs::write(&paths[1], FORMAT_1).unwrap();
    };
    crate::load_each(&paths, take).unwrap();
    assert_eq!(count, 2);
}

#[test]
fn snapshots_pass_over_a_name_that_the_user_has_taken() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("snapshot-2.json"), "the user's").unwrap();
    let output = Output::open(folder.path(), &[]).unwrap();
    assert_eq!([0, 1].map(|last| output.folder.snapshot_after(last)), [1, 3]);
}

#[test]
fn only_drafts_that_were_abandoned_are_cleared_away() {
    let folder = tempdir().unwrap();
    for (name, hours) in [(".tapline-draft-Stale1", 2), (".tapline-draft-Fresh1", 0), (".tapline-draft-notes.txt", 2)] {
        let time = SystemTime::now() - Duration::from_secs(hours * 3600);
        fs::File::create(folder.path().join(name)).unwrap().set_modified(time).unwrap();
    }
    Output::open(folder.path(), &[]).unwrap();
    assert_eq!(names_in(folder.path()), [".tapline-draft-Fresh1", ".tapline-draft-notes.txt"]);
}

#[test]
fn a_ledger_that_breaks_during_the_run_does_not_cost_the_result() {
    let folder = tempdir().unwrap();
    let output = Output::open(folder.path(), &[]).unwrap();
    fs::create_dir(folder.path().join(".tapline-files")).unwrap();
    assert_eq!(load(&output.folder.save(&leaking(vec![])).unwrap().path).unwrap(), leaking(vec![]));
    assert!(Output::open(folder.path(), &[]).err().unwrap().to_string().contains(".tapline-files is not a file"));
}

#[cfg(unix)]
mod linux {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tapline_core::{Gap, GapKind};

    use super::*;
    use tapline_model::store::{rehearse, replace_file, write_file};

    #[test]
    fn a_link_that_the_user_names_stays_a_link_and_is_rehearsed_where_it_leads() {
        let folder = tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        symlink("target", path("link")).unwrap();
        for text in ["made", "replaced"] {
            write_file(&path("link"), text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(path("target")).unwrap(), text);
        }
        for (link, target) in [("astray", "target/within"), ("circle", "circle")] {
            symlink(target, path(link)).unwrap();
            assert!(rehearse(&path(link)).is_err(), "{link}");
        }
    }

    #[test]
    fn a_link_or_a_pipe_at_a_name_that_tapline_chose_is_not_followed() {
        let folder = tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let output = Output::open(folder.path(), &[]).unwrap();
        fs::write(path("precious"), "kept").unwrap();
        ["log", ".tapline-files"].map(path).iter().for_each(|link| symlink("precious", link).unwrap());
        replace_file(&path("log"), b"log").unwrap();
        output.folder.save(&leaking(vec![])).unwrap();
        assert_eq!(fs::read_to_string(path("precious")).unwrap(), "kept");

        fs::remove_file(path(".tapline-files")).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(path(".tapline-files")).status().unwrap().success());
        output.folder.begin_run();
        assert!(output.folder.save(&snapshot(1, vec![])).is_ok());
    }

    #[test]
    fn the_addresses_of_a_process_that_may_run_on_are_private() {
        let outlived = vec![Gap::new(GapKind::UnobservedProcess, "child", "it outlived the program")];
        for report in [snapshot(1, vec![]), Report { gaps: outlived, ..leaking(vec![]) }] {
            let folder = tempdir().unwrap();
            let output = Output::open(folder.path(), &[]).unwrap();
            let logs = ["", "logs", "one.xml"].map(|name| {
                let place = if name.is_empty() { name.into() } else { folder.path().join(name) };
                let export = format!("leakdiag:{}", place.display()).parse().unwrap();
                output.export(&export, &report, &Options::default()).unwrap().unwrap()
            });
            for path in logs.into_iter().chain([output.folder.save(&report).unwrap().path]) {
                assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
            }
        }
    }
}
