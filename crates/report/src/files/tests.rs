use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tapline_model::Kind;
use tapline_model::samples::*;
use tapline_model::store::Keep;
use tempfile::tempdir;

use crate::{Export, Options, Output, load};

const FORMAT_1: &str = include_str!("../../../model/src/store/format-1.json");

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name != ".tapline-files");
    names.sort();
    names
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
    second.folder.archive(Keep::Series).unwrap().unwrap().restore();
    assert!(folder.join("snapshot-4.json").exists(), "a run that fails early must cost nothing");
    let archive = second.folder.archive(Keep::Series).unwrap().unwrap();
    assert_eq!(names_in(&archive.path), ["snapshot-1.json", "snapshot-2.json", "snapshot-4.json"]);
    second.folder.save(&snapshot(1, vec![])).unwrap();
    second.folder.save(&leaking(vec![])).unwrap();
    second.export(&folded, &leaking(vec![]), &Options::default()).unwrap();
    assert!(second.folder.save(&snapshot(3, vec![])).is_err());
    let expected = [
        "earlier-1",
        "lcov.info",
        "result.json",
        "snapshot-1.json",
        "snapshot-3.json",
        "snapshot-kept.json",
        "stacks.folded",
    ];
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
    assert_eq!(load(&output.folder.save(&leaking(vec![])).unwrap()).unwrap(), leaking(vec![]));
    assert!(Output::open(folder.path(), &[]).err().unwrap().to_string().contains(".tapline-files is not a file"));
}

#[cfg(unix)]
mod linux {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tapline_core::{Gap, GapKind};
    use tapline_model::Report;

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
        assert!(output.folder.archive(Keep::AnyResult).is_ok());
        assert!(output.folder.save(&snapshot(1, vec![])).is_ok());
    }

    #[test]
    fn a_link_in_place_of_the_lock_is_not_followed() {
        let folder = tempdir().unwrap();
        symlink("elsewhere", folder.path().join(".tapline-lock")).unwrap();
        let refusal = Output::open(folder.path(), &[]).unwrap().folder.lock().unwrap_err().to_string();
        assert!(refusal.contains(".tapline-lock is not a file") && !folder.path().join("elsewhere").exists());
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
            for path in logs.into_iter().chain([output.folder.save(&report).unwrap()]) {
                assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
            }
        }
    }
}

#[test]
fn a_result_with_only_the_required_fields_has_a_summary() {
    let folder = tempdir().unwrap();
    let site = r#"{"pid":1,"kind":"lost","family":"crt","blocks":1,"bytes":8,"frames":[0]}"#;
    let result = format!(r#"{{"format":2,"leaks":{{"sites":[{site},{site}]}},"coverage":{{}},"frames":[{{}}]}}"#);
    fs::write(folder.path().join("given"), result).unwrap();
    let report = load(&folder.path().join("given")).unwrap();
    assert!(crate::summary(&report, Path::new("/")).contains("Leaked 16 bytes in 2 blocks"));
}
