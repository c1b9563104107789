//! SonarQube's generic test coverage XML.

use tapline_model::CoveredFile;

use super::xml::Xml;
use crate::root::Root;

pub fn write(files: &[CoveredFile], root: &Root) -> Vec<u8> {
    Xml::document(|xml| {
        xml.element("coverage", &[("version", &1)], |xml| {
            for file in files.iter().filter(|file| file.has_lines()) {
                xml.element("file", &[("path", &root.portable(&file.path))], |xml| list_lines(xml, file));
            }
        });
    })
}

fn list_lines(xml: &mut Xml, file: &CoveredFile) {
    let ways = file.ways_by_line();
    for (line, hit) in file.lines() {
        match ways.get(&line) {
            Some(ways) => xml.empty(
                "lineToCover",
                &[
                    ("lineNumber", &line),
                    ("covered", &hit),
                    ("branchesToCover", &ways.total),
                    ("coveredBranches", &ways.covered),
                ],
            ),
            None => xml.empty("lineToCover", &[("lineNumber", &line), ("covered", &hit)]),
        }
    }
}
