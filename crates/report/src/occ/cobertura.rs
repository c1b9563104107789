//! Cobertura's XML as OpenCppCoverage lays it out: a package per module, and paths from the drive.

use std::collections::BTreeSet;
use std::fmt::Display;

use tapline_core::paths;
use tapline_model::{Coverage, CoveredFile, Ratio, Totals};

use super::files_of;
use crate::export::xml::Xml;

/// `timestamp` is in seconds since 1970.
pub fn write(coverage: &Coverage, timestamp: u64) -> Vec<u8> {
    let with_files = coverage.modules.iter().filter(|module| !module.files.is_empty());
    let packages: Vec<(&str, Vec<CoveredFile>)> = with_files.map(|module| (&*module.path, files_of(module))).collect();
    let files = || packages.iter().flat_map(|(_, files)| files);
    let roots: BTreeSet<&str> = files().filter_map(|file| split_root(&file.path).0).collect();
    let lines = lines_of(files());
    let attributes: [(&str, &dyn Display); _] = [
        ("line-rate", &rate(lines)),
        ("branch-rate", &0),
        ("complexity", &0),
        ("branches-covered", &0),
        ("branches-valid", &0),
        ("timestamp", &timestamp),
        ("lines-covered", &lines.covered),
        ("lines-valid", &lines.total),
        ("version", &0),
    ];
    Xml::document(|xml| {
        xml.element("coverage", &attributes, |xml| {
            xml.element("sources", &[], |xml| roots.iter().for_each(|root| xml.text("source", root)));
            xml.element("packages", &[], |xml| packages.iter().for_each(|(name, files)| package(xml, name, files)));
        });
    })
}

fn package(xml: &mut Xml, name: &str, files: &[CoveredFile]) {
    xml.element(
        "package",
        &[("name", &name), ("line-rate", &rate(lines_of(files))), ("branch-rate", &0), ("complexity", &0)],
        |xml| xml.element("classes", &[], |xml| files.iter().for_each(|file| class(xml, file))),
    );
}

fn class(xml: &mut Xml, file: &CoveredFile) {
    let attributes: [(&str, &dyn Display); _] = [
        ("name", &paths::file_name(&file.path)),
        ("filename", &split_root(&file.path).1),
        ("line-rate", &rate(lines_of([file]))),
        ("branch-rate", &0),
        ("complexity", &0),
    ];
    xml.element("class", &attributes, |xml| {
        xml.empty("methods", &[]);
        xml.element("lines", &[], |xml| {
            for (number, ran) in file.lines() {
                xml.empty("line", &[("number", &number), ("hits", &u8::from(ran))]);
            }
        });
    });
}

fn lines_of<'a>(files: impl IntoIterator<Item = &'a CoveredFile>) -> Ratio {
    files.into_iter().map(CoveredFile::totals).sum::<Totals>().lines
}

fn rate(lines: Ratio) -> f64 {
    if lines.total == 0 { 1.0 } else { lines.covered as f64 / lines.total as f64 }
}

/// The drive, the server or `/`, and the path from there.
fn split_root(path: &str) -> (Option<&str>, &str) {
    let root_length = match path.as_bytes() {
        [b'\\', b'\\', server @ ..] => 2 + server.iter().take_while(|&&byte| byte != b'\\').count(),
        [b'/' | b'\\', ..] => 1,
        [_, b':', ..] => 2,
        _ => return (None, path),
    };
    let (root, rest) = path.split_at(root_length);
    (Some(root), rest.trim_start_matches(paths::SLASHES))
}
