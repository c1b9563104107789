//! The versions of `result.json`, and its size.

use serde_json::Value;
use testkit::prelude::*;

use crate::cli::{order, puppet};

const CHANGELOG: &str = include_str!("../../../../../CHANGELOG.md");

#[test]
fn a_stack_costs_a_few_hundred_bytes_and_the_page_stops_growing() {
    let program = Gcc.compile("reports/many_stacks.c", "");
    let run = program.tapline("leaks").arg("14").run().exits(23);
    let size = |name: &str| run.dir.join(name).metadata().unwrap().len();
    let stacks = (1 << 15) - 1;
    assert!(size("tapline-report/result.json") < stacks * 400, "{}", size("tapline-report/result.json"));
    assert!(size("tapline-report/index.html") < 7_000_000, "{}", size("tapline-report/index.html"));
    assert!(run.dir.read("tapline-report/index.html").contains("it has no room to list"));

    System::Linux.tapline("report tapline-report -o again --export folded").dir(&run.dir).run().exits(0);
    let result = tapline_report::load(&run.dir.join("again/result.json")).unwrap();
    let mut sites = result.leaks.unwrap().sites;
    sites.retain(|site| site.frames[0].line == Some(program.line("node")) && site.frames.len() > 30);
    assert_eq!(sites.len() as u64, stacks);
}

#[test]
fn the_changelogs_jq_line_spells_the_frames_out() {
    let program = puppet(Gcc);
    let mut run = program.tapline("leaks").args(["leak", "serve"]).spawn();
    let snapshot = System::Linux.tapline("snapshot").arg(run.announced_pid());
    order(&mut run, "grow");
    snapshot.run().exits(0);
    let dir = run.finish().exits(23).dir.clone();

    let line = CHANGELOG.lines().map(str::trim).find(|line| line.starts_with("jq ")).unwrap();
    let upgrade = || {
        let script = format!("cd tapline-report && {line}");
        System::Linux.command("sh").args(["-c", &script]).dir(&dir).run().exits(0).stdout.clone()
    };
    let spelled_out = upgrade();
    let json: Value = serde_json::from_str(&spelled_out).unwrap();
    let lost = json["leaks"]["sites"].as_array().unwrap().iter().find(|site| site["kind"] == "lost").unwrap();
    assert_eq!(lost["frames"][0]["line"], program.line("leak"));
    assert_eq!(json["history"]["stacks"][lost["stack_id"].as_str().unwrap()]["frames"][0]["function"], "leak");
    assert!(json["format"] == 1 && json.get("frames").is_none());

    let original = tapline_report::load(&dir.join("tapline-report/result.json")).unwrap();
    let converted = dir.write("tapline-report/result.json", &spelled_out);
    assert_eq!(tapline_report::load(&converted).unwrap(), original);
    assert_eq!(upgrade(), spelled_out, "format 1 passes through unchanged");
}
