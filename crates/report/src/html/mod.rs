//! One self-contained page.

use crate::model::Report;
use crate::paths::Root;
use crate::{Diff, DiffFormat, Options};

pub const OPENING: &str = "<!doctype html>\n<!-- Made by tapline -->";

pub fn report(report: &Report, root: &Root, _options: &Options) -> Vec<u8> {
    page(&crate::text::full(report, root.clone()))
}

pub fn diff(diff: &Diff, _root: &Root, options: &Options) -> Vec<u8> {
    page(&String::from_utf8_lossy(&diff.render(DiffFormat::Text, options)))
}

fn page(text: &str) -> Vec<u8> {
    format!("{OPENING}\n<meta charset=utf-8><pre>{}</pre>", quick_xml::escape::escape(text)).into_bytes()
}
