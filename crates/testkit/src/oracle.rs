//! What independent tools say about a program.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::build::files_in;
use crate::{Arg, Artifact, Run, Scratch, System};

/// Bytes, by valgrind's kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeakTotals {
    pub lost: u64,
    pub indirect: u64,
    pub possible: u64,
    pub reachable: u64,
}

/// Of the program's first process. Valgrind 3.19 cannot read clang's DWARF 5: compile with `-gdwarf-4`.
#[track_caller]
pub fn valgrind(program: &Artifact, args: &[&dyn Arg]) -> LeakTotals {
    valgrind_totals(&System::Linux.command(VALGRIND[0]).args(&VALGRIND[1..]).arg(program).args(args).run())
}

/// Valgrind's heap is moved up, since at its usual low addresses a mere count of cycles can point into a lost block.
pub const VALGRIND: [&str; 5] = [
    "valgrind",
    "--log-file=valgrind.log",
    "--child-silent-after-fork=yes",
    "--undef-value-errors=no",
    "--aspace-minaddr=0x200000000",
];

/// Of a run whose command line starts with [`VALGRIND`].
#[track_caller]
pub fn valgrind_totals(run: &Run) -> LeakTotals {
    let log = run.dir.read("valgrind.log");
    let bytes = |label: &str| match log.split_once(label) {
        Some((_, rest)) => rest.split(' ').next().unwrap_or(rest).replace(',', "").parse().expect("a number follows"),
        None if log.contains("All heap blocks were freed") => 0,
        None => panic!("valgrind gave no totals:\n{log}\n{run}"),
    };
    LeakTotals {
        lost: bytes("definitely lost: "),
        indirect: bytes("indirectly lost: "),
        possible: bytes("possibly lost: "),
        reachable: bytes("still reachable: "),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GcovLine {
    pub count: u64,
    /// How often each way of the line's branches was taken, without exception edges.
    pub ways: Vec<u64>,
}

/// Runs a program that gcc built with `--coverage`, and gives its lines by path and number.
#[track_caller]
pub fn gcov(program: &Artifact, args: &[&dyn Arg]) -> BTreeMap<String, BTreeMap<u32, GcovLine>> {
    // The counters go to a folder of this run's own, without the folders of their objects.
    let dir = Scratch::new();
    let run = program.alone().args(args).env("GCOV_PREFIX", dir.path()).env("GCOV_PREFIX_STRIP", 99).run();
    let counters = files_in(dir.path(), &["gcda"]);
    assert!(!counters.is_empty(), "it wrote no counters: was it built with --coverage?\n{run}");
    for notes in program.object_dirs.iter().flat_map(|objects| files_in(objects, &["gcno"])) {
        dir.copy(&notes, notes.file_name().expect("it has a name"));
    }
    let gcov = System::Linux.command("gcov").args(["--json-format", "--stdout", "--branch-probabilities"]);
    let json = gcov.args(counters).dir(&dir).run().exits(0).stdout_bytes();

    let mut files = BTreeMap::<String, BTreeMap<u32, GcovLine>>::new();
    for object in serde_json::Deserializer::from_slice(&json).into_iter::<Object>() {
        for file in object.expect("gcov prints JSON").files {
            let lines = files.entry(file.file).or_default();
            for line in file.lines {
                let sum = lines.entry(line.line_number).or_default();
                sum.count += line.count;
                sum.ways.extend(line.branches.iter().filter(|way| !way.throw).map(|way| way.count));
            }
        }
    }
    files
}

#[derive(Deserialize)]
struct Object {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    file: String,
    lines: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    line_number: u32,
    count: u64,
    branches: Vec<Way>,
}

#[derive(Deserialize)]
struct Way {
    count: u64,
    throw: bool,
}
