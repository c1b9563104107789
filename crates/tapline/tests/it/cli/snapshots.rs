//! `tapline snapshot`, `--interval` and `tapline diff`.

use testkit::prelude::*;

use super::{order, puppet};

per_toolchain!(snapshots_show_what_grows, [Gcc, Pdb64], |toolchain| {
    let (program, system) = (puppet(toolchain), toolchain.system());
    let mut target = program.alone().arg("serve").spawn();
    let pid = target.announced_pid();
    system.tapline("snapshot").arg(pid).run().exits(125).says(&pid.to_string());

    let mut tapline = system.tapline("check").option("--pid", pid).spawn();
    tapline.wait_for(&format!("attached to {pid}"));
    order(&mut target, "hoard");
    for number in 1..=3 {
        order(&mut target, "grow");
        let answer = system.tapline("snapshot").arg(pid).run().exits(0).stdout;
        assert!(answer.ends_with(&format!("snapshot-{number}.json\n")), "{answer}");
        let snapshot = Results::read(system.host_path(answer.trim_end()));
        assert_eq!(snapshot.site_at("puppet.c", program.line("grow")).bytes, number * 1000);
        assert!(snapshot.lines("puppet.c").hit.contains(&program.line("grow")));
    }

    let diff = system.tapline("diff tapline-report").dir(&tapline.dir).run().exits(0);
    let place = |marker| format!("puppet.c:{}", program.line(marker));
    assert!(diff.stdout.contains(&place("grow")) && diff.stdout.contains("2,000 bytes"), "{diff}");
    assert!(diff.stdout.contains("stead") && !diff.stdout.contains(&place("hoard")), "{diff}");

    target.send("exit:6");
    let run = tapline.finish().exits(6);
    system.tapline("report tapline-report/snapshot-1.json").dir(&run.dir).run().exits(0);
    let result = run.result();
    assert_eq!(result.json["runs"][0]["exit_code"], 6, "the final result is kept");
    assert_eq!(result.json["history"]["moments"].as_array().map(Vec::len), Some(4));
});

per_toolchain!(an_interval_writes_a_series, [Gcc, Pdb64], |toolchain| {
    let program = puppet(toolchain);
    let mut run = program.tapline("leaks --interval 50ms --export leakdiag").args(["grow", "serve"]).spawn();
    run.announced_pid();
    let next =
        (1..).find(|number| !run.dir.join(format!("tapline-report/snapshot-{number}.json")).exists()).unwrap() + 1;
    let path = run.dir.join(format!("tapline-report/snapshot-{next}.json"));
    run.wait_until("a later snapshot", || path.exists());
    let run = run.finish().exits(0).says("snapshot-1.json");
    assert_eq!(Results::read(&path).site_at("puppet.c", program.line("grow")).bytes, 1000);
    let names = run.dir.join("tapline-report").read_dir().unwrap().flatten().map(|entry| entry.file_name());
    assert!(names.filter(|name| name.to_string_lossy().contains("_LDlog_")).count() > 2);
});

#[test]
fn diff_says_when_there_is_nothing_to_compare() {
    let scratch = Scratch::new();
    puppet(HOST).tapline("leaks -o leaks").dir(&scratch).run().exits(0);
    puppet(HOST).tapline("cover -o cover").dir(&scratch).run().exits(0);
    let diff = |words: &str| System::HOST.tapline(&format!("diff {words}")).dir(&scratch).run().exits(125);
    diff("leaks").says("too few snapshots");
    diff("leaks/result.json").says("nothing to compare it with");
    diff("leaks cover").says("nothing in common");
}
