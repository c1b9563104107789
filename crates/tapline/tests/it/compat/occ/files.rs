//! `.cov` files as input.

use super::*;

/// Leaves `name`, from a run with these arguments.
fn record(toolchain: Toolchain, dir: &Scratch, name: &str, arguments: &str) {
    let tool = occ(&tests(toolchain), &format!("--export_type binary:{name}"));
    tool.args(arguments.split_whitespace()).dir(dir).run();
}

per_toolchain!(earlier_runs_merge_in, [Gcc, Pdb64], |toolchain| {
    let dir = Scratch::new();
    record(toolchain, &dir, "write.cov", "write made");

    // The patterns leave tests.c out of this run, but not out of the input.
    let words = "--input_coverage write.cov --sources helper.c --export_type binary:both.cov";
    let run = occ(&tests(toolchain), words).arg("break").dir(&dir).run();
    assert_eq!(["write", "after-break"].map(|marker| Cobertura::of(&run).ran(marker)), [Some(true), Some(false)]);

    record(toolchain, &dir, "late.cov", "late");
    let words = "occ --input_coverage both.cov --input_coverage late.cov --export_type cobertura --export_type binary";
    toolchain.system().tapline(words).dir(&dir).run().exits(0);
    let xml = Cobertura(dir.read("CoverageOutputCoverage.xml"));
    assert_eq!(["write", "child"].map(|marker| xml.ran(marker)), [Some(true); 2]);
    let merged = tapline_in(&dir, "report CoverageOutput.cov").exits(0).result();
    assert_eq!(merged.json["runs"][0]["exit_code"], 0x8000_0003_u32 as i32);
});

#[test]
fn old_results_merge_with_new_ones_and_go_back() {
    let dir = Scratch::new();
    record(HOST, &dir, "old.cov", "write made");
    tests(HOST).tapline("cover -o new").arg("late").dir(&dir).run().exits(0);
    let merged = tapline_in(&dir, "report old.cov new/result.json --export occ").exits(0).result();
    for marker in ["write", "child"] {
        assert!(merged.lines("tests.c").hit.contains(&line("tests.c", marker)));
    }
    tapline_in(&dir, "report tapline-report/coverage.cov -o again").exits(0);
    assert_eq!(Results::read(dir.join("again/result.json")).files(), merged.files());
}

#[test]
fn a_bad_input_is_refused_by_name_and_costs_no_output() {
    let dir = Scratch::new();
    record(HOST, &dir, "good.cov", "");
    let (good, xml) = (std::fs::read(dir.join("good.cov")).unwrap(), dir.read("c.xml"));
    dir.write("short.cov", &good[..good.len() - 1]);
    dir.write("twice.cov", good.repeat(2));
    dir.write("empty.cov", "");
    dir.write("foreign.cov", "PK\x03\x04");
    for (name, cause) in [("short", "cut short"), ("twice", "damaged"), ("empty", "cut short"), ("foreign", "not a")] {
        let message = format!("{name}.cov is {cause}");
        let words =
            format!("occ --input_coverage {name}.cov --export_type binary:good.cov --export_type cobertura:c.xml");
        tapline_in(&dir, &words).exits(OWN_FAILURE).says(&message);
        assert!(dir.read("LastCoverageResults.log").contains(&message));
        tapline_in(&dir, &format!("report good.cov {name}.cov --export occ:good.cov")).exits(125).says(&message);
    }
    assert_eq!((std::fs::read(dir.join("good.cov")).unwrap(), dir.read("c.xml")), (good, xml));
}
