//! Results far larger than a screen. A page stays quick if it has few elements, and that can be tested without a clock.

use std::fmt::Write;

use serde_json::json;
use testkit::prelude::*;

use super::browser::Browser;

const LINES: u32 = 250_000;
const FILES: u32 = 5_000;
const STACKS: u32 = 50_000;

fn write_result(scratch: &Scratch) {
    let long = scratch.write("long.c", (1..=LINES).map(|line| format!("int v{line} = {line};\n")).collect::<String>());
    let mut files = json!({ "path": long, "hit": Vec::from_iter(1..LINES), "missed": [LINES] }).to_string();
    for file in 0..FILES {
        write!(files, r#",{{"path":"/gone/d{}/f{file}.c","hit":[1],"missed":[2]}}"#, file % 2).unwrap();
    }
    let site = |n: u32| {
        let frames = format!(r#"[{{"function":"leaf{n}"}},{{"function":"branch{}"}},{{"function":"main"}}]"#, n % 100);
        format!(
            r#"{{"pid":{},"kind":"lost","family":"crt","blocks":1,"bytes":{n},"stack_id":"{n}","frames":{frames}}}"#,
            n % 2
        )
    };
    let sites = (1..=STACKS).map(site).collect::<Vec<_>>().join(",");
    let coverage = format!(r#"{{"modules":[{{"path":"app","files":[{files}]}}]}}"#);
    scratch.write("large.json", format!(r#"{{"format":1,"leaks":{{"sites":[{sites}]}},"coverage":{coverage}}}"#));
}

#[test]
fn only_what_is_on_screen_is_drawn() {
    let scratch = Scratch::new();
    write_result(&scratch);
    System::Linux.tapline("report large.json").dir(&scratch).run().says("all 5,001 files");
    let page = &mut Browser::start();
    page.open(&scratch.join("tapline-report/index.html"));
    page.expect("all('.gaps li').length", 1);

    page.sees(".row", "leaf50000");
    page.press("End");
    page.expect("cursor()", "1 1 lost leaf1 ← branch1 ← main");
    page.search("leaf31416");
    page.expect("texts('.row')", json!(["31,416 1 lost leaf31416 ← branch16 ← main"]));
    page.search("branch");
    page.expect("Object.assign(all('select')[0], { value: '1' }).dispatchEvent(new Event('change'))", true);
    page.sees(".status", "25,000 of 50,000 stacks");
    page.press("Escape 2");
    page.sees(".box", "branch99");

    page.press("3");
    page.search(".c");
    page.sees(".row", "f0.c");
    page.click(".headings button", "Lines");
    page.click(".headings button", "Lines");
    page.click(".row", "long.c");
    page.sees(".toolbar", "99.9% lines");
    page.press("n");
    page.expect("cursor()", "250000 ✗ int v250000 = 250000;");
    page.expect("all('.source')[0].scrollTop = 2_000_000", 2_000_000);
    page.sees(".row", "100001 ✓ int v100001");
    page.expect("document.querySelectorAll('*').length < 3000", true);
}
