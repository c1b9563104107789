//! No run destroys another's results: earlier series, folders in use, and `%p`.

use std::path::Path;

use testkit::prelude::*;

use super::{order, puppet};

/// Starts a run that has taken two snapshots and goes on. Also returns its program's id.
fn serve(toolchain: Toolchain, options: &str, dir: &Scratch) -> (Running, u32) {
    let mut run = puppet(toolchain).tapline(&format!("leaks {options}")).arg("serve").dir(dir).spawn();
    let pid = run.announced_pid();
    for _ in 0..2 {
        order(&mut run, "grow");
        toolchain.system().tapline("snapshot").arg(pid).run().exits(0);
    }
    (run, pid)
}

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let names = folder.as_ref().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    names
}

const SERIES: [&str; 3] = ["result.json", "snapshot-1.json", "snapshot-2.json"];

per_toolchain!(an_earlier_series_is_moved_aside, [Gcc, Pdb64], |toolchain| {
    let (dir, system) = (Scratch::new(), toolchain.system());
    let series_in = |folder: &str| SERIES.map(|name| dir.read(format!("{folder}/{name}")));
    serve(toolchain, "-o out", &dir).0.finish().exits(0);
    let first = series_in("out");

    let failed = system.tapline("leaks -o out -- no-such-program").dir(&dir).run().exits(127);
    assert!(series_in("out") == first && !dir.join("out/earlier-1").exists() && !failed.stderr.contains("moved"));

    let moved_to = |folder: &str| format!("moved the earlier run's results to {}", system.path(folder));
    serve(toolchain, "-o out", &dir).0.finish().exits(0).says(&moved_to("out/earlier-1"));
    let second = series_in("out");
    let plain = || puppet(toolchain).tapline("leaks -o out").dir(&dir).run().exits(0);
    plain().says(&moved_to("out/earlier-2"));
    assert!(!plain().stderr.contains("moved"), "a result without snapshots is replaced");

    assert_eq!(names_in(dir.join("out")), ["earlier-1", "earlier-2", "index.html", "result.json"]);
    assert!(series_in("out/earlier-1") == first && series_in("out/earlier-2") == second);
    assert!(system.tapline("diff out/earlier-1").dir(&dir).run().exits(0).stdout.contains("+1,000 bytes"));
});

per_toolchain!(a_folder_in_use_is_refused_but_can_be_read, [Gcc, Pdb64], |toolchain| {
    let (dir, system) = (Scratch::new(), toolchain.system());
    let tapline = |words: &str| system.tapline(words).dir(&dir).run();
    puppet(toolchain).tapline("leaks -o other").dir(&dir).run().exits(0);
    let (first, pid) = serve(toolchain, "", &dir);

    let second = puppet(toolchain).tapline("cover").arg("say:ran").dir(&dir).run();
    assert_eq!(second.exits(125).says("another tapline is using tapline-report").stdout, "");
    tapline("report other").exits(125).says("another tapline is using");
    tapline("diff tapline-report --export json").exits(0);
    tapline("report tapline-report/snapshot-2.json").exits(0).says("its result.json is left to that run");
    assert_eq!(names_in(dir.join("tapline-report")), ["diff.json", "index.html", SERIES[1], SERIES[2]]);

    assert_eq!(first.finish().exits(0).result().json["runs"][0]["pid"], pid);
});

per_toolchain!(a_killed_tapline_leaves_its_folder_free, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    let (mut first, _) = serve(toolchain, "", &dir);
    first.kill();
    // Its program still waits for input. Wine's server needs a moment to see that tapline has gone.
    let next = || puppet(toolchain).tapline("leaks").dir(&dir).run().code == 0;
    let mut waiter = puppet(toolchain).alone().arg("serve").spawn();
    waiter.wait_until("the folder is free", next);
    assert_eq!(names_in(dir.join("tapline-report/earlier-1")), SERIES[1..]);
});

per_toolchain!(percent_p_gives_each_run_its_own_folder, [Gcc, Pdb64], |toolchain| {
    let (dir, system) = (Scratch::new(), toolchain.system());
    dir.write("100%pure/tapline.toml", "output = 'runs/%p'");
    let config = "--config 100%pure/tapline.toml";
    let runs = [serve(toolchain, config, &dir), serve(toolchain, "-o 100%%pure/runs/%p", &dir)];
    let mut pids = runs.map(|(run, pid)| (run.finish().exits(0), pid.to_string()).1);
    pids.sort();
    assert_eq!(names_in(dir.join("100%pure/runs")), pids);
    let folders = pids.each_ref().map(|pid| format!("100%pure/runs/{pid}"));
    for (folder, pid) in folders.iter().zip(&pids) {
        assert_eq!(Results::read(dir.join(folder).join("result.json")).json["runs"][0]["pid"].to_string(), *pid);
    }

    system.tapline(&format!("diff {config} --export json {}", folders[0])).dir(&dir).run().exits(0);
    system.tapline(&format!("report {config} {}", folders.join(" "))).dir(&dir).run().exits(0);
    assert!(dir.join(&folders[0]).join("diff.json").exists() && dir.join("100%pure/runs/merged/result.json").exists());
});

per_toolchain!(percent_p_of_an_attached_process_keeps_every_result, [Gcc, Pdb64], |toolchain| {
    let (dir, mut target) = (Scratch::new(), puppet(toolchain).alone().arg("serve").spawn());
    let pid = target.announced_pid();
    let attach = || toolchain.system().tapline("leaks -o out-%p --duration 1ms").option("--pid", pid).dir(&dir).run();
    attach().exits(0);
    attach().exits(0).says("moved the earlier run's results");
    assert_eq!(names_in(dir.join(format!("out-{pid}"))), ["earlier-1", "index.html", "result.json"]);
});

/// In a namespace of its own, each program gets the same few ids.
#[cfg(unix)]
#[test]
fn programs_with_the_same_id_get_different_folders() {
    let dir = Scratch::new();
    let start = || {
        let unshare = System::Linux.command("unshare").args(["--map-root-user", "--pid", "--fork", "--mount-proc"]);
        let tapline = unshare.arg(System::Linux.tapline_path()).args(["leaks", "-o", "%p", "--"]);
        let mut run = tapline.arg(puppet(Gcc)).arg("serve").dir(&dir).spawn();
        (run.announced_pid(), run)
    };
    let [(pid, first), (same_pid, second)] = [start(), start()];
    assert_eq!(pid, same_pid);
    second.finish().exits(0).says(&format!("{pid} is taken, so this run writes to {pid}-2"));
    first.finish().exits(0);
    assert_eq!(names_in(dir.path()), [pid.to_string(), format!("{pid}-2")]);
}

#[test]
fn a_report_keeps_the_result_that_ends_a_series() {
    let dir = Scratch::new();
    let report = |inputs: &str| System::HOST.tapline(&format!("report {inputs}")).dir(&dir).run().exits(0);
    puppet(HOST).tapline("leaks -o other").dir(&dir).run().exits(0);
    for _ in 0..2 {
        serve(HOST, "", &dir).0.finish().exits(0);
    }
    let result = dir.read("tapline-report/result.json");
    report("tapline-report/earlier-1");
    assert_eq!(dir.read("tapline-report/result.json"), result);
    report("other").says("moved the earlier run's results");
    assert_eq!(dir.read("tapline-report/earlier-2/result.json"), result);
}

per_toolchain!(diff_warns_of_different_programs, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    let other = toolchain.compile("reports/many_stacks.c", "");
    puppet(toolchain).tapline("leaks -o a").dir(&dir).run().exits(0);
    puppet(toolchain).tapline("leaks -o b").arg("grow").dir(&dir).run().exits(0);
    other.tapline("leaks -o c").arg("1").dir(&dir).run();
    let diff = |words: &str| toolchain.system().tapline(words).dir(&dir).run().exits(0);
    let same = diff("diff a b");
    assert!(!same.to_string().contains("different programs"), "{same}");
    let different = diff("diff a c --export json:-").says("different programs").says("many_stacks");
    assert!(different.stdout.contains("different programs"), "{different}");
});
