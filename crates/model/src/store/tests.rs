use std::fs;
use std::sync::Arc;

use serde_json::Value;
use tempfile::tempdir;

use super::{json, load};
use crate::samples::*;
use crate::{Kind, Report};

/// One file of each format. They must load for ever, so they are never regenerated.
const FORMAT_1: &str = include_str!("format-1.json");
const FORMAT_2: &str = include_str!("format-2.json");

fn written(report: &Report) -> Vec<u8> {
    let mut bytes = Vec::new();
    json::write(report, &mut bytes).unwrap();
    bytes
}

pub fn saved_and_loaded(report: &Report) -> Report {
    load_bytes(written(report)).unwrap()
}

fn load_bytes(bytes: impl AsRef<[u8]>) -> Result<Report, String> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("given.json"), bytes).unwrap();
    load(&folder.path().join("given.json"), &[]).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, reason: &str) {
    let message = load_bytes(bytes).unwrap_err();
    assert!(message.contains("given.json") && message.contains(reason), "{message}");
}

#[test]
fn every_field_of_format_1_is_read_and_written_back() {
    let mut written: Value = serde_json::from_slice(&written(&load_bytes(FORMAT_1).unwrap())).unwrap();
    assert!(written["format"] == 2 && written["leaks"]["sites"][0]["frames"] == serde_json::json!([0, 1]));
    (written["format"], written["leaks"]["sites"][0]["frames"]) = (1.into(), written["frames"].take());
    assert_holds(&written, &serde_json::from_str(FORMAT_1).unwrap());
}

/// Later versions may add fields.
fn assert_holds(written: &Value, original: &Value) {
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
    assert_eq!((report.memory[0].lost_bytes, report.memory[0].lost_blocks), (16, 2));
}

#[test]
fn bad_files_are_refused_by_name_and_reason() {
    assert_refused(r#"{"leaks":"reshaped","format":3}"#, "has format 3");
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
        FORMAT_1.replacen(r#""frames": ["#, &format!(r#""frames": [{}"#, "{},".repeat(65_536)), 1),
        "65536 frames",
    );
}

#[test]
fn a_result_cut_at_any_byte_is_called_cut_short() {
    for whole in [FORMAT_1, FORMAT_2].map(|text| text.trim_end().as_bytes()) {
        (0..whole.len()).step_by(7).for_each(|length| assert_refused(&whole[..length], "is cut short"));
    }
}

#[cfg(unix)]
#[test]
fn endless_and_huge_files_are_refused_without_being_read() {
    assert!(load("/dev/zero".as_ref(), &[]).unwrap_err().to_string().contains("is not a tapline result"));
    let huge = tempfile::NamedTempFile::new().unwrap();
    fs::write(&huge, "{").unwrap();
    huge.as_file().set_len(3 << 30).unwrap();
    assert!(load(huge.path(), &[]).unwrap_err().to_string().contains("at line 1 column 2"));
    fs::write(&huge, "other").unwrap();
    huge.as_file().set_len(3 << 30).unwrap();
    let import = super::Import { starts_like: |_| true, read: |_, _| unreachable!(), opener: b'<' };
    assert!(load(huge.path(), &[import]).unwrap_err().to_string().contains("limit of 2 GiB"));
}

#[test]
fn a_result_that_lost_a_key_does_not_pass_for_a_clean_one() {
    for key in ["sites", "gaps", "leaks", "coverage"] {
        assert_refused(FORMAT_1.replace(&format!("\"{key}\""), "\"lost\""), &format!("missing field `{key}`"));
    }
}

#[test]
fn every_field_of_format_2_is_read_and_written_back() {
    let written: Value = serde_json::from_slice(&written(&load_bytes(FORMAT_2).unwrap())).unwrap();
    assert_holds(&written, &serde_json::from_str(FORMAT_2).unwrap());
}

#[test]
fn the_frames_may_come_before_or_after_the_stacks() {
    let sorted = serde_json::from_str::<Value>(FORMAT_2).unwrap().to_string();
    assert!(sorted.find(r#""frames":[{"#) < sorted.find(r#""leaks""#));
    assert_eq!(load_bytes(sorted).unwrap(), load_bytes(FORMAT_2).unwrap());
}

#[test]
fn equal_frames_are_stored_once_and_shared_when_they_are_read() {
    let report = leaking(vec![site("f", Kind::Lost, 8), site("g", Kind::Lost, 8)]);
    let text = String::from_utf8(written(&report)).unwrap();
    assert!(text.contains(r#""frames":[0,1,2]"#) && text.contains(r#""frames":[3,1,2]"#), "{text}");
    let site = r#"{"pid":1,"kind":"lost","family":"crt","blocks":1,"bytes":8,"frames":[{},{"function":"main"}]}"#;
    for text in [text, format!(r#"{{"format":1,"leaks":{{"sites":[{site},{site}]}}}}"#)] {
        let sites = load_bytes(text).unwrap().leaks.unwrap().sites;
        assert!(Arc::ptr_eq(&sites[0].frames[1], &sites[1].frames[1]));
    }
}

#[test]
fn a_stack_that_does_not_fit_its_file_is_refused() {
    let with_stack = |stack: &str| FORMAT_2.replace(r#""frames": [0, 1]"#, &format!(r#""frames": {stack}"#));
    assert_refused(with_stack("[0, 2]"), "refers to frame 2, which it does not list");
    assert_refused(with_stack("[4294967295]"), "refers to frame 4294967295");
    for stack in ["[4294967296]", "[-1]", "[0.5]", "[null]"] {
        assert_refused(with_stack(stack), "expected a frame or its index");
    }
    assert_refused(with_stack(&format!("[{}0]", "0,".repeat(65_536))), "65536 frames");
    assert_refused(with_stack("[0, {}]"), "where format 2 has an index");
    assert_refused(FORMAT_2.replace(r#""format": 2"#, r#""format": 1"#), "where format 1 has a frame");
}

#[test]
fn a_flood_of_empty_entries_is_refused_early() {
    // The file is also cut short, which a reader that went on to the end would report instead.
    for list in ["runs", "frames"] {
        assert_refused(
            format!(r#"{{"format":2,"{list}":[{}"#, "{},".repeat(2_000_000)),
            "one entry for every 16 bytes",
        );
    }
}

#[test]
fn a_small_file_cannot_ask_for_terabytes_to_be_hashed() {
    let (stack, name) = ("0,".repeat(60_000), "x".repeat(1 << 20));
    let site = format!(r#"{{"pid":1,"kind":"lost","family":"crt","blocks":1,"bytes":8,"frames":[{stack}0]}}"#);
    let text = format!(r#"{{"format":2,"leaks":{{"sites":[{site}]}},"frames":[{{"function":"{name}"}}]}}"#);
    assert_refused(text, "stacks that have no `stack_id`");
}

#[test]
fn what_tapline_writes_is_within_its_limits() {
    let mut report = leaking(vec![site("f", Kind::Lost, 8)]);
    report.runs[0].command.push(format!("\\\"{}", "{".repeat(2_000_000)));
    let site = &mut report.leaks.as_mut().unwrap().sites[0];
    site.sizes = vec![crate::SizeCount { size: 1, blocks: 1 }; 1_100_000];
    site.frames = vec![frame("inlined", 1); 256 * 100];
    assert!(saved_and_loaded(&report) == report);
}
