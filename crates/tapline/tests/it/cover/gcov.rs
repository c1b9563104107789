//! Real programs, against gcov.

use std::fmt::Write;

use testkit::prelude::*;

use super::marks::{run_unharmed, traps, ways};

#[derive(Debug, Default)]
struct Agreement {
    gcov_lines: usize,
    shared_lines: usize,
    equal_lines: usize,
    branches: usize,
    measured_branches: usize,
    shared_branch_lines: usize,
    equal_branch_lines: usize,
}

/// Prints the figures and the differences, which `--nocapture` shows.
fn compare(upstream: Upstream) -> Agreement {
    let script = upstream.script();
    let expected = oracle::gcov(&upstream.program(Gcc, "-O0 --coverage"), &[&script]);
    let result = run_unharmed(&upstream.program(Gcc, "-O0"), "cover --include *.c", &[&script]);
    assert_eq!(result.json["gaps"], serde_json::json!([]));
    let mut sum = Agreement::default();
    let mut differences = String::new();
    for (path, gcov_lines) in expected.iter().filter(|(path, _)| path.ends_with(".c")) {
        let (lines, ways) = (result.lines(path), ways(&result, path));
        for (number, gcov) in gcov_lines {
            let is_hit = lines.hit.binary_search(number).is_ok();
            sum.gcov_lines += 1;
            if is_hit || lines.missed.binary_search(number).is_ok() {
                sum.shared_lines += 1;
                sum.equal_lines += usize::from(is_hit == (gcov.count > 0));
                if is_hit != (gcov.count > 0) {
                    writeln!(differences, "{path}:{number}: line, {gcov:?}").unwrap();
                }
            } else {
                writeln!(differences, "{path}:{number}: absent").unwrap();
            }
            if let Some(ways) = ways.get(number).filter(|_| !gcov.ways.is_empty()) {
                let is_equal = (ways.taken == ways.total) == gcov.ways.iter().all(|&count| count > 0);
                sum.shared_branch_lines += 1;
                sum.equal_branch_lines += usize::from(is_equal);
                if !is_equal {
                    writeln!(differences, "{path}:{number}: {ways:?}, {gcov:?}").unwrap();
                }
            }
        }
        for branch in result.file_entries(path)[0]["branches"].as_array().unwrap() {
            sum.branches += 1;
            sum.measured_branches +=
                usize::from(branch["ways"].as_array().unwrap().iter().all(|it| it != "unmeasured"));
        }
    }
    println!("{differences}{sum:#?}\n{} traps", traps(&result));
    sum
}

fn assert_agrees(upstream: Upstream) {
    let sum = compare(upstream);
    let share = |part: usize, whole: usize| part as f64 / whole as f64;
    assert!(sum.gcov_lines > 10_000 && sum.branches > 2_000);
    assert!(share(sum.shared_lines, sum.gcov_lines) >= 0.97);
    assert!(share(sum.equal_lines, sum.shared_lines) >= 0.999);
    assert!(share(sum.measured_branches, sum.branches) >= 0.98);
    assert!(share(sum.equal_branch_lines, sum.shared_branch_lines) >= 0.99);
}

#[test]
fn lua_agrees_with_gcov() {
    assert_agrees(Upstream::Lua);
}

#[test]
fn sqlite_agrees_with_gcov() {
    assert_agrees(Upstream::Sqlite);
}

#[test]
fn optimized_lua_is_unharmed() {
    let result = run_unharmed(&Upstream::Lua.program(Gcc, "-O2"), "cover --include *.c", &[&Upstream::Lua.script()]);
    assert!(result.lines("lvm.c").hit.len() > 300);
    assert_eq!(result.gaps("approximate").len(), 1);
}
