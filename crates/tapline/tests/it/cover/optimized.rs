//! Optimized builds, in which functions are inlined and statements lose their code.

use testkit::prelude::*;

use super::marks::{assert_as_marked, functions, run_unharmed};

fn check(toolchain: Toolchain, name: &str) -> Results {
    let result = run_unharmed(&toolchain.compile(format!("cover/{name}"), "-O2"), "cover", &[]);
    assert_as_marked(&result, name);
    result
}

fn is_as_marked(toolchain: Toolchain, name: &str) {
    check(toolchain, name);
}

per_toolchain!([Gcc, Clang, Pdb64, Dwarf64], is_as_marked, {
    an_empty_row_makes_nothing_hit: "o2_green.cpp",
    a_call_that_was_inlined_is_a_line: "o2_inlined_call.cpp",
});

per_toolchain!(a_function_is_hit_if_a_copy_ran, [Gcc, Clang, Pdb64], |toolchain| {
    let functions = functions(&check(toolchain, "inlined.c"), "inlined.c");
    assert_eq!(functions, [("greet".into(), 2, true), ("main".into(), 5, true)]);
});

per_toolchain!(a_function_is_listed_where_it_was_declared, [Gcc, Clang, Pdb64], |toolchain| {
    let name = "o2_function_moved.cpp";
    let listed = functions(&check(toolchain, name), name).into_iter().map(|(_, line, hit)| (line, hit));
    assert_eq!(Vec::from_iter(listed), [(3, false), (6, false), (9, true)]);
});

const FOLDED: &str = "static volatile int trace;
int main(int count, char **words) {
    int unused = count * 3;
    unused++;
    trace = 1;
    if (count > 5) {
        trace = 2;
        unused--;
    }
    return 0;
}
";

per_toolchain!(statements_without_code_are_counted_as_such, [Gcc, Clang, Pdb64], |toolchain| {
    let dir = Scratch::new();
    let program = toolchain.compile(dir.write("folded.c", FOLDED), "-O2");
    let without_code =
        |result: &Results| result.file_entries("folded.c")[0]["optimized_out"].as_array().unwrap().clone();
    let result = program.tapline("cover -o few").dir(&dir).run().exits(0).says("no code of their own");
    let result = Results::read(result.dir.join("few/result.json"));
    assert!([3, 4].iter().all(|&line| without_code(&result).contains(&line.into())), "{}", result.json);
    assert_eq!(result.lines("folded.c").missed, [7, 8]);

    // What one run missed may have run in another.
    program.tapline("cover -o many").args([1, 2, 3, 4, 5]).dir(&dir).run().exits(0);
    let merged = toolchain.system().tapline("report few many --fail-under 100").dir(&dir).run().exits(0).result();
    assert!(without_code(&merged).contains(&8.into()));
});
