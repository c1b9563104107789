//! Processes that end while others go on: what is kept of them, and that nobody waits for their scans.

use serde_json::{Value, json};
use testkit::prelude::*;

use super::compile;

fn processes(result: &Results) -> &[Value] {
    result.json["leaks"]["processes"].as_array().unwrap()
}

per_toolchain!(a_large_child_leaves_its_leaks_and_a_count, [Gcc, Pdb64], |toolchain| {
    let program = compile(toolchain, "large_child.c", "");
    let result = program.tapline("leaks").arg("exit").run().exits(23).says("1 process ended with").result();
    assert_eq!(result.site_at("large_child.c", program.line("leak")).bytes, 77);
    assert!(result.bytes(Reachable) < 1_000_000, "{}", result.json);
    let child = processes(&result).iter().find(|process| !process["left"].is_null()).unwrap();
    assert!(child["left"]["bytes"].as_u64() >= Some(150_000_000) && child["pause_ms"].as_u64() > Some(0), "{child}");

    // They are listed if they are to fail the run.
    let result = program.tapline("leaks --fail-on reachable").arg("exit").run().exits(23).result();
    assert_eq!(result.site_at("large_child.c", program.line("fill")).bytes, 150_000_000);
});

per_toolchain!(a_large_process_that_is_killed_is_let_go_unscanned, [Gcc, Pdb64], |toolchain| {
    let run = compile(toolchain, "large_child.c", "").tapline("leaks").arg("kill").run().exits(0);
    let result = run.says("1 process could not be scanned").says("could be scanned, after 150,").result();
    assert_eq!(processes(&result).iter().filter(|process| process["unscanned"] == true).count(), 1);
});

per_toolchain!(children_that_have_ended_are_no_growth, [Gcc, Pdb64], |toolchain| {
    let (program, system) = (compile(toolchain, "connections.c", ""), toolchain.system());
    let mut tapline = program.tapline("leaks").spawn();
    let pid = tapline.announced_pid();
    for number in 1..=3 {
        tapline.send(&format!("connection {number}"));
        tapline.wait_for(&format!("connection {number}"));
        let answer = system.tapline("snapshot").arg(pid).run().exits(0).stdout;
        let snapshot = Results::read(system.host_path(answer.trim_end()));
        assert!(snapshot.bytes(Lost) == number * 10 && snapshot.bytes(Reachable) < 1 << 20);
        let running = processes(&snapshot).iter().find(|process| process["pid"] == pid).unwrap();
        assert!(running["pause_ms"].as_u64() > Some(0) && running["ended"] == json!(false), "{running}");
    }
    let diff = system.tapline("diff tapline-report").dir(&tapline.dir).run().exits(0);
    assert!(!diff.stdout.contains(&format!("connections.c:{}", program.line("session"))), "{diff}");
    tapline.finish().exits(23);
});

#[cfg(unix)]
#[test]
fn a_victim_of_the_out_of_memory_killer_fails_nothing_and_is_named() {
    let run = compile(Gcc, "oom_killed.c", "").tapline("leaks").run().exits(0);
    // Whether its count of allocations is still there to be read depends on who is quicker.
    run.says("1 process could not be scanned").says("killed before its memory could be scanned");
}

#[cfg(unix)]
#[test]
fn a_child_that_allocated_nothing_is_not_scanned() {
    let run = compile(Gcc, "idle_children.c", "").tapline("leaks").run().exits(0);
    // A scan would take in the 48 MB that each child has inherited.
    assert!(run.stdout.trim().parse::<i64>().unwrap() < 10_000, "{run}");
    assert_eq!(processes(&run.result()).len(), 11);
}

#[cfg(unix)]
#[test]
fn a_process_is_answered_while_its_child_is_captured() {
    compile(Gcc, "stalled_sibling.c", "").tapline("leaks").run().exits(0);
}
