//! Cobertura's XML: a package per folder, a class per file and a method per function.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use tapline_model::{CoveredFile, CoveredFunction, Ratio, Run, Totals};

use super::names::UniqueNames;
use super::xml::Xml;
use crate::root::Root;

pub fn write(files: &[CoveredFile], runs: &[Run], root: &Root) -> Vec<u8> {
    let mut folders = BTreeMap::<String, Vec<&CoveredFile>>::new();
    for file in files.iter().filter(|file| file.has_lines()) {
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
            let rows = rows_of(file);
            xml.element("methods", &[], |xml| list_methods(xml, &file.functions, &rows));
            list_lines(xml, &rows);
        },
    );
}

#[derive(Clone, Copy)]
struct Row {
    line: u32,
    hit: bool,
    ways: Ratio,
}

fn rows_of(file: &CoveredFile) -> Vec<Row> {
    let ways = file.ways_by_line();
    let row = |(line, hit)| Row { line, hit, ways: ways.get(&line).copied().unwrap_or_default() };
    file.lines().into_iter().map(row).collect()
}

fn list_methods(xml: &mut Xml, functions: &[CoveredFunction], rows: &[Row]) {
    let starts: BTreeSet<u32> = functions.iter().map(|function| function.line).collect();
    let mut names = UniqueNames::default();
    for function in functions {
        let before_next = || starts.range((Excluded(function.line), Unbounded)).next().map(|next| next - 1);
        let end = function.end_line.or_else(before_next).unwrap_or(u32::MAX);
        let from_start = &rows[rows.partition_point(|row| row.line < function.line)..];
        let mut own: Vec<Row> = from_start.iter().take_while(|row| row.line <= end).copied().collect();
        if !function.hit {
            // Its lines may have run in another instance of a template, or in the function around it.
            own.iter_mut().for_each(|row| (row.hit, row.ways.covered) = (false, 0));
        }
        let name = names.claim(function.name.clone(), function.line);
        // What makes a name unique goes with its signature.
        let (name, signature) = name.split_at(parameters_at(&function.name).unwrap_or(name.len()));
        method(xml, name, signature, &own);
    }
}

/// Where the parameters start in a name such as `Shop::sell(int (*)(char)) const`.
fn parameters_at(name: &str) -> Option<usize> {
    let (head, qualifiers) = name.rsplit_once(')')?;
    let mut depth = 1;
    let (start, _) = head.rmatch_indices(['(', ')']).find(|&(_, bracket)| {
        depth += if bracket == ")" { 1 } else { -1 };
        depth == 0
    })?;
    let is_list = start > 0 && !name[..start].ends_with("operator") && !qualifiers.contains([':', '>', '}']);
    is_list.then_some(start)
}

fn method(xml: &mut Xml, name: &str, signature: &str, rows: &[Row]) {
    let lines = rows.iter().map(|row| row.hit).collect();
    let mut branches = Ratio::default();
    rows.iter().for_each(|row| branches += row.ways);
    xml.element(
        "method",
        &[
            ("name", &name),
            ("signature", &signature),
            ("line-rate", &rate(lines)),
            ("branch-rate", &rate(branches)),
            ("complexity", &0),
        ],
        |xml| list_lines(xml, rows),
    );
}

fn list_lines(xml: &mut Xml, rows: &[Row]) {
    xml.element("lines", &[], |xml| {
        for &Row { line, hit, ways: Ratio { covered, total } } in rows {
            let hits = u8::from(hit);
            match (covered * 100).checked_div(total) {
                Some(percent) => {
                    let share = format!("{percent}% ({covered}/{total})");
                    xml.empty(
                        "line",
                        &[("number", &line), ("hits", &hits), ("branch", &true), ("condition-coverage", &share)],
                    );
                }
                None => xml.empty("line", &[("number", &line), ("hits", &hits), ("branch", &false)]),
            }
        }
    });
}

/// The format demands a rate even where nothing was measured; 0 at least passes no gate by mistake.
fn rate(ratio: Ratio) -> f64 {
    ratio.percent().map_or(0.0, |_| ratio.covered as f64 / ratio.total as f64)
}
