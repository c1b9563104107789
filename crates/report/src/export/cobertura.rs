//! Cobertura's XML: a package per folder and a class per file.

use std::collections::BTreeMap;

use super::xml::Xml;
use crate::model::{CoveredFile, Ratio, Run, Totals};
use crate::root::Root;

pub fn write(files: &[CoveredFile], runs: &[Run], root: &Root) -> Vec<u8> {
    let mut folders = BTreeMap::<String, Vec<&CoveredFile>>::new();
    for file in files {
        let path = root.portable(&file.path);
        let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        folders.entry(folder.to_owned()).or_default().push(file);
    }
    let Totals { lines, branches, .. } = files.iter().map(CoveredFile::totals).sum();
    let ended_ms = runs.iter().map(|run| run.started_ms.saturating_add(run.elapsed_ms)).max().unwrap_or(0);
    Xml::document(|xml| {
        xml.element(
            "coverage",
            &[
                ("line-rate", &rate(lines)),
                ("branch-rate", &rate(branches)),
                ("lines-covered", &lines.covered),
                ("lines-valid", &lines.total),
                ("branches-covered", &branches.covered),
                ("branches-valid", &branches.total),
                ("complexity", &0),
                ("version", &concat!("tapline ", env!("CARGO_PKG_VERSION"))),
                ("timestamp", &(ended_ms / 1000)),
            ],
            |xml| {
                xml.element("sources", &[], |xml| xml.text("source", &root.0));
                xml.element("packages", &[], |xml| {
                    folders.iter().for_each(|(folder, files)| package(xml, folder, files, root));
                });
            },
        );
    })
}

fn package(xml: &mut Xml, name: &str, files: &[&CoveredFile], root: &Root) {
    let Totals { lines, branches, .. } = files.iter().map(|file| file.totals()).sum();
    xml.element(
        "package",
        &[("name", &name), ("line-rate", &rate(lines)), ("branch-rate", &rate(branches)), ("complexity", &0)],
        |xml| xml.element("classes", &[], |xml| files.iter().for_each(|file| class(xml, file, root))),
    );
}

fn class(xml: &mut Xml, file: &CoveredFile, root: &Root) {
    let Totals { lines, branches, .. } = file.totals();
    // Some readers fold classes of one name into one, so the name is the whole path.
    let path = root.portable(&file.path);
    xml.element(
        "class",
        &[
            ("name", &path),
            ("filename", &path),
            ("line-rate", &rate(lines)),
            ("branch-rate", &rate(branches)),
            ("complexity", &0),
        ],
        |xml| {
            // A method would have to list its lines, and a result knows only where it starts.
            xml.empty("methods", &[]);
            xml.element("lines", &[], |xml| list_lines(xml, file));
        },
    );
}

fn list_lines(xml: &mut Xml, file: &CoveredFile) {
    let ways = file.ways_by_line();
    for (line, hit) in file.lines() {
        let hits = u8::from(hit);
        match ways.get(&line) {
            Some(Ratio { covered, total }) => {
                let share = format!("{}% ({covered}/{total})", covered * 100 / total);
                xml.empty(
                    "line",
                    &[("number", &line), ("hits", &hits), ("branch", &true), ("condition-coverage", &share)],
                );
            }
            None => xml.empty("line", &[("number", &line), ("hits", &hits), ("branch", &false)]),
        }
    }
}

/// The format demands a rate even where nothing was measured; 0 at least passes no gate by mistake.
fn rate(ratio: Ratio) -> f64 {
    ratio.percent().map_or(0.0, |_| ratio.covered as f64 / ratio.total as f64)
}
