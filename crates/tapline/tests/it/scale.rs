//! Many libraries, threads and mappings: the results stay right, and the work for each does not grow with their number.

use std::collections::BTreeSet;

use testkit::Site;
use testkit::prelude::*;

fn program(toolchain: Toolchain) -> Artifact {
    toolchain.compile("scale/scale.c", "-fno-builtin")
}

fn run(toolchain: Toolchain, command: &str, mode: &str, count: u64) -> Run {
    let (folder, library) = (Scratch::new(), toolchain.build("scale/library.c").library());
    for number in 0..if mode == "libraries" { count } else { 1 } {
        folder.copy(&library.path, format!("{number}.dll"));
    }
    program(toolchain).tapline(command).arg(mode).arg(count.to_string()).arg(folder.path()).run().exits(0)
}

/// The sites whose stacks pass the marked line of `scale.c`.
fn sites_at(toolchain: Toolchain, run: &Run, marker: &str) -> Vec<Site> {
    let line = program(toolchain).line(marker);
    run.result().sites.into_iter().filter(|site| site.passes("scale.c", line)).collect()
}

/// The number that the program printed after `name=`.
#[cfg(unix)]
fn figure(run: &Run, name: &str) -> u64 {
    let found = run.stderr.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')?.parse().ok());
    found.unwrap_or_else(|| panic!("{name} is missing: {run}"))
}

per_toolchain!(stacks_and_lines_are_right_in_many_libraries, [Gcc, Pdb64, Pdb32], |toolchain| {
    let run = run(toolchain, "check", "libraries", 100);
    let sites = sites_at(toolchain, &run, "libraries");
    let own = Vec::from_iter(sites.iter().filter(|site| site.functions()[0] == "allocate"));
    let totals = own.iter().fold((0, 0), |(blocks, bytes), site| (blocks + site.blocks, bytes + site.bytes));
    assert_eq!(totals, (100, 100 * 100), "{run}");
    let (lines, branch) =
        (run.result().lines("library.c"), toolchain.build("scale/library.c").library().line("branch"));
    assert!(BTreeSet::from_iter(lines.hit).is_superset(&[branch, branch + 1].into()), "{run}");
    assert_eq!(lines.missed, [branch + 2]);
});

per_toolchain!(a_library_that_comes_and_goes_among_many_threads_is_seen_each_time, [Gcc, Pdb64], |toolchain| {
    let run = run(toolchain, "check", "threads", 50);
    let sites = sites_at(toolchain, &run, "threads");
    let mut found = Vec::from_iter(sites.iter().map(|site| (site.functions()[0], site.blocks, site.bytes)));
    found.sort();
    assert_eq!(found, [("allocate", 50, 50), ("allocate", 50, 100)], "{run}");
    assert_eq!(run.result().lines("library.c").missed, [0; 0]);
});

per_toolchain!(each_of_many_mappings_is_recorded, [Gcc, Pdb64, Pdb32], |toolchain| {
    let run = run(toolchain, "leaks --allocators virtual --fail-on possible", "mappings", 5000);
    let found = Vec::from_iter(sites_at(toolchain, &run, "mappings").iter().map(|site| (site.blocks, site.bytes)));
    assert_eq!(found, [(5000, 5000 * 4096)], "{run}");
});

#[cfg(unix)]
#[test]
fn mappings_that_threads_cut_up_are_counted_to_the_byte() {
    let program = Gcc.compile("scale/churn.c", "");
    let run = program.tapline("leaks --allocators virtual --fail-on possible").run().exits(0);
    let sites = run.result().sites.into_iter().filter(|site| site.passes("churn.c", program.line("map")));
    assert_eq!(sites.map(|site| site.bytes).sum::<u64>().to_string(), run.stdout.trim());
}

#[cfg(unix)]
#[test]
fn what_tapline_reads_for_a_library_does_not_grow_with_their_number() {
    for command in ["leaks", "cover"] {
        let [few, many] = [100, 400].map(|count| run(Gcc, command, "libraries", count));
        for name in ["reads", "bytes_read"] {
            let (few, many) = (figure(&few, name), figure(&many, name));
            assert!(few > 100 && many < 5 * few, "{command}: {name} went from {few} to {many}");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_library_with_nothing_to_patch_stops_no_other_thread() {
    for command in ["leaks", "cover"] {
        let [few, many] = [0, 100].map(|threads| figure(&run(Gcc, command, "threads", threads), "sleeps"));
        // A thread may have yet to fall asleep, and `cover` stops them all until it has seen every line.
        assert!(few > 100 && many < few + 100 * 20, "{command}: {few} sleeps became {many}");
    }
}

#[cfg(unix)]
#[test]
fn a_new_mapping_looks_at_few_of_the_others() {
    let [few, many] = [100, 40_000].map(|count| figure(&run(Gcc, "leaks", "one-more-mapping", count), "instructions"));
    assert!(few > 500 && many < 2 * few, "{few} instructions became {many}");
}
