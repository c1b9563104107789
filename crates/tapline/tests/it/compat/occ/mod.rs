//! OpenCppCoverage's command line.

mod files;
mod running;
mod selection;

use testkit::{Lines, marked_line};

use super::*;

/// `tests.c` returns this.
const EXIT_CODE: i32 = 5;
const OWN_FAILURE: i32 = code(0x9F8C_8E5C);

/// Only Windows keeps more than the low byte.
const fn code(full: u32) -> i32 {
    (if cfg!(windows) { full } else { full & 0xFF }) as i32
}

fn tests(toolchain: Toolchain) -> Artifact {
    toolchain.build("compat/src/tests.c").link(&toolchain.build("compat/src/helper.c").library()).program()
}

/// `tapline occ WORDS` on the program and its library alone, with a Cobertura export.
fn occ(program: &Artifact, words: &str) -> Cmd {
    program.tapline(&format!("occ --modules tests --modules helper --export_type cobertura:c.xml {words}"))
}

fn line(file: &str, marker: &str) -> u32 {
    marked_line(format!("compat/src/{file}"), marker)
}

struct Cobertura(String);

impl Cobertura {
    fn of(run: &Run) -> Cobertura {
        Cobertura(run.dir.read("c.xml"))
    }

    /// Each class as `module/file`, by base names without `lib` and the module's extension.
    fn classes(&self) -> Vec<(String, Lines)> {
        let mut classes = Vec::new();
        for package in self.0.split("<package ").skip(1) {
            let module = between(package, "name=\"", "\"").rsplit(['/', '\\']).next().unwrap();
            let module = module.trim_start_matches("lib").split('.').next().unwrap();
            for class in package.split("<class ").skip(1) {
                let lines = |hits| {
                    let with_hits = class.split("<line ").skip(1).filter(|line| between(line, "hits=\"", "\"") == hits);
                    with_hits.map(|line| between(line, "number=\"", "\"").parse().unwrap()).collect()
                };
                let name = format!("{module}/{}", between(class, "name=\"", "\""));
                classes.push((name, Lines { hit: lines("1"), missed: lines("0") }));
            }
        }
        classes.sort_by(|a, b| a.0.cmp(&b.0));
        classes
    }

    fn names(&self) -> Vec<String> {
        self.classes().into_iter().map(|(name, _)| name).collect()
    }

    #[track_caller]
    fn lines(&self, class: &str) -> Lines {
        let found = self.classes().into_iter().find(|(name, _)| name == class);
        found.unwrap_or_else(|| panic!("no {class} in {}", self.0)).1
    }

    /// Whether a marked line of `tests.c` ran; `None` if it does not count.
    fn ran(&self, marker: &str) -> Option<bool> {
        let (Lines { hit, missed }, line) = (self.lines("tests/tests.c"), line("tests.c", marker));
        (hit.contains(&line) || missed.contains(&line)).then(|| hit.contains(&line))
    }
}
