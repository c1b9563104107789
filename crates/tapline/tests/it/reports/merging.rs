//! Merging and comparing the results of real runs.

use testkit::prelude::*;

fn cover(program: &Artifact, input: &str) -> Run {
    program.tapline("cover --exclude portable.h --export text").stdin(input).run().exits(0)
}

#[cfg(unix)]
#[test]
fn results_of_both_systems_merge_into_one_view() {
    let (linux, windows) =
        (cover(&Gcc.compile("reports/shop.c", ""), "order\n"), cover(&Pdb64.compile("reports/shop.c", ""), "refund\n"));
    assert!(!linux.result().lines("shop.c").missed.is_empty() && !windows.result().lines("shop.c").missed.is_empty());

    let folder = source("reports");
    let merged = System::Linux
        .tapline("report --export lcov:-")
        .option("--substitute-path", format!("{}={}", System::Windows.path(&folder).to_uppercase(), folder.display()))
        .option("--root", &folder)
        .args([&linux, &windows, &linux].map(|run| run.dir.join("tapline-report/result.json")))
        .run()
        .exits(0)
        .says("Covered 100.0%");
    assert_eq!(merged.stdout.lines().filter(|line| line.starts_with("SF:")).collect::<Vec<_>>(), ["SF:shop.c"]);
    assert_eq!(merged.result().gaps("source").len(), 0);
}

per_toolchain!(a_diff_names_the_lines_gained_and_lost, [Gcc, Pdb64], |toolchain| {
    let program = toolchain.compile("reports/shop.c", "");
    let runs = ["order\n", "refund\n"].map(|input| cover(&program, input));
    let results = runs.each_ref().map(|run| run.dir.join("tapline-report/result.json"));
    let diff = toolchain.system().tapline("diff --export json:-").args(results).run().exits(0);
    let diff: serde_json::Value = serde_json::from_str(&diff.stdout).unwrap();
    let has = |side: &str, marker| {
        diff["coverage"]["files"][0][side].as_array().unwrap().contains(&program.line(marker).into())
    };
    assert!(has("gained", "unrun") && has("lost", "grows") && !has("lost", "lost"), "{diff}");
});

#[test]
fn no_lines_at_all_reach_no_threshold() {
    let scratch = Scratch::new();
    scratch.write("empty.json", r#"{"format":1,"coverage":{}}"#);
    System::HOST.tapline("report empty.json --fail-under 80").dir(&scratch).run().exits(125).says("no line to judge");
}
