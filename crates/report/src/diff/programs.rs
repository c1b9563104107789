//! Whether the results that are compared are of one program.

use std::collections::BTreeSet;

use tapline_core::paths::file_name;
use tapline_core::{Gap, GapKind};
use tapline_model::{Report, Run};

/// Names the programs if they differ. Their folders and arguments may.
pub fn mismatch(reports: &[Report]) -> Option<Gap> {
    let mut programs = reports.iter().map(programs_of).filter(|programs| !programs.is_empty());
    let first = programs.next()?;
    // A later snapshot also has the programs that the first process went on to run, and a merged result has more runs.
    let other = programs.find(|other| !first.is_subset(other) && !other.is_subset(&first))?;
    let names = Vec::from_iter(first.symmetric_difference(&other).map(String::as_str)).join(", ");
    let problem = "these results are of different programs, so what changed says little";
    Some(Gap::new(GapKind::Other, names, problem).with_remedy("compare results of the same program"))
}

/// What the first process of each run ran. A result that does not name its first process has nothing to go by.
fn programs_of(report: &Report) -> BTreeSet<String> {
    let mut programs = BTreeSet::new();
    for (index, run) in report.runs.iter().enumerate().filter(|(_, run)| run.pid.is_some()) {
        let processes = report.leaks.iter().flat_map(|leaks| &leaks.processes);
        let first = processes.filter(|process| (process.run, Some(process.pid)) == (index, run.pid));
        let paths: Vec<&String> = first.map(|process| &process.program).collect();
        // The command is second best, since a server may rewrite it to show its state.
        let command = run.command.first().filter(|_| paths.is_empty());
        programs.extend(paths.into_iter().chain(command).map(|path| name(path, run)));
    }
    programs
}

/// Windows runs `App.exe` for `app`.
fn name(path: &str, run: &Run) -> String {
    let name = file_name(path);
    if run.system == "windows" { name.to_lowercase().trim_end_matches(".exe").into() } else { name.into() }
}

#[cfg(test)]
mod tests {
    use tapline_model::samples::{covering, leaking, run};

    use super::*;

    #[test]
    fn a_program_is_known_by_its_name() {
        let covered = |system: &str, program: &str| Report {
            runs: vec![Run { system: system.into(), command: vec![program.into()], ..run() }],
            ..covering("/app", vec![])
        };
        let mut retitled = leaking(vec![]);
        retitled.runs[0].command = vec!["app: worker".into()];
        assert_eq!(mismatch(&[covered("linux", "/v1/app"), covered("windows", r"C:\v2\App.EXE"), retitled]), None);
        assert_eq!(mismatch(&[leaking(vec![]), covered("linux", "./tool")]).unwrap().subject, "app, tool");
    }
}
