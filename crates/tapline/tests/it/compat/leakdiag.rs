//! LeakDiag's logs, written by a run and read back.

use super::*;

per_toolchain!(each_snapshot_has_a_log_and_the_logs_show_the_growth, [Gcc, Pdb64], |toolchain| {
    let (program, dir) = (toolchain.compile("compat/grows.c", ""), Scratch::new());
    let mut watch = program.tapline("leaks --export leakdiag --export leakdiag:logs").dir(&dir).spawn();
    let pid = watch.announced_pid();
    for _ in 0..3 {
        watch.send("");
        watch.wait_for("grown");
        toolchain.system().tapline("snapshot").arg(pid).run().exits(0);
    }
    watch.finish().exits(0);

    let names = names_in(dir.join("logs"), "");
    assert_eq!(names, names_in(dir.join("tapline-report"), "_LDlog_"));
    assert_eq!(names.len(), 4, "three snapshots and the end");
    let mut ids = Vec::new();
    for (name, (number, blocks)) in names.iter().zip([(1, 1), (2, 2), (3, 3), (4, 3)]) {
        assert_eq!(
            name.replace(between(name, "_LDlog_", "_"), "TIME"),
            format!("grows_{pid}_LDlog_TIME_sess_{number}.xml")
        );
        let log = dir.read(format!("logs/{name}"));
        let stack = between(
            &log,
            &format!(r#"<STACK numallocs="0{blocks}" size="01000" totalsize="0{blocks}000">"#),
            "</STACK>",
        );
        assert!(
            between(stack, "<FRAME num=\"0\"", ">").contains(&format!(r#"grows.c" line="{}""#, program.line("grow")))
        );
        ids.push(between(stack, "<STACKID>", "<").to_owned());
    }
    assert_eq!(ids, [&*ids[0]; 4]);

    let logs = || names[..3].iter().rev().map(|name| dir.join("logs").join(name));
    let diff = System::HOST.tapline("diff --export json:-").args(logs()).run().exits(0);
    let growth = &serde_json::from_str::<serde_json::Value>(&diff.stdout).unwrap()["leaks"]["stacks"][0];
    assert!(growth["bytes"] == 2000 && growth["steady"] == true, "{growth}");

    let report = System::HOST.tapline("report").args(logs()).run().exits(0).says("does not tell lost blocks").result();
    let site = report.site_at("grows.c", program.line("grow"));
    assert_eq!((site.kind, site.blocks, site.bytes), (Possible, 3, 3000));
    assert_eq!(report.json["history"]["moments"].as_array().unwrap().len(), 3);
});

fn one_log() -> (Scratch, String) {
    let run =
        HOST.compile("compat/grows.c", "").tapline("leaks --export leakdiag:one.xml").stdin("\n\n").run().exits(0);
    (run.dir.clone(), run.dir.read("one.xml"))
}

#[cfg(unix)]
#[test]
fn the_inline_schema_is_true_of_the_log() {
    let (dir, log) = one_log();
    let element = |name: &str| format!("<{name}{}</{name}>", between(&log, &format!("<{name}"), &format!("</{name}>")));
    dir.write("log.xsd", element("xs:schema"));
    for part in ["LEAKS", "SUMMARY_INFO"] {
        System::Linux
            .command("xmllint")
            .args(["--noout", "--schema", "log.xsd", "-"])
            .stdin(element(part))
            .dir(&dir)
            .run()
            .exits(0);
    }
}

#[test]
fn a_log_is_read_however_it_was_saved_and_refused_if_cut_short() {
    let (dir, log) = one_log();
    dir.write("saved.xml", as_powershell_saves(&log));
    dir.write("short.xml", &log[..log.find("</LEAKS>").unwrap()]);
    dir.write("foreign.xml", "<?xml version=\"1.0\"?><coverage/>");
    let sites = tapline_in(&dir, "report one.xml").exits(0).result().sites;
    assert!(sites.iter().any(|site| site.bytes == 2000));
    assert_eq!(tapline_in(&dir, "report saved.xml").exits(0).result().sites, sites);

    tapline_in(&dir, "diff one.xml short.xml").exits(125).says("short.xml is cut short");
    assert_eq!(tapline_in(&dir, "report foreign.xml").exits(125).says("foreign.xml is not a").result().sites, sites);
}
