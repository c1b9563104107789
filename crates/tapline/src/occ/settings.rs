//! OpenCppCoverage's options as tapline's settings.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use tapline_core::Substitution;
use tapline_core::paths::SLASHES;
use tapline_cover::{AddedLines, Filter, LinePattern, Pattern};
use tapline_process::Launch;

use super::options::{Options, path};
use crate::run::{Settings, Target};

impl Options {
    /// `None` if there is no program to run.
    pub fn settings(&self) -> Result<Option<Settings>> {
        let cover = self.cover_settings()?;
        let Some((program, arguments)) = self.program.split_first() else { return Ok(None) };
        if let Some(folder) = self.working_dir.as_ref().filter(|folder| !folder.is_dir()) {
            bail!("--working_dir {}: no such folder; make it, or name another", folder.display());
        }
        // As on Windows, a bare name is first looked for in the current folder.
        let here = Path::new(program);
        let launch = Launch {
            program: if here.is_file() { std::path::absolute(here)?.into() } else { program.clone() },
            arguments: arguments.to_vec(),
            working_dir: self.working_dir.clone(),
            follow_children: self.cover_children,
            continue_after_cpp_exception: self.continue_after_cpp_exception,
        };
        let plain = Settings::new(Target::Launch(launch));
        Ok(Some(Settings { cover: Some(cover), skip_foreign_traps: !self.stop_on_assert, ..plain }))
    }

    fn cover_settings(&self) -> Result<tapline_cover::Settings> {
        let whole_lines = self.excluded_line_regex.iter().map(|regex| LinePattern::whole_line(regex));
        Ok(tapline_cover::Settings {
            sources: filter(&self.sources, &self.excluded_sources)?,
            modules: filter(&self.modules, &self.excluded_modules)?,
            substitutions: self
                .substitute_pdb_source_path
                .iter()
                .map(|pair| substitution(pair))
                .collect::<Result<_>>()?,
            excluded_lines: whole_lines.collect::<Result<_, _>>()?,
            diffs: self.unified_diff.iter().map(|text| diff(text)).collect::<Result<_>>()?,
            counts_absent_code: false,
            exclusion_markers: false,
            branches: false,
            ..Default::default()
        })
    }
}

fn filter(included: &[String], excluded: &[String]) -> Result<Filter> {
    let current_folder = std::env::current_dir()?.to_string_lossy().into_owned();
    let patterns = |texts: &[String]| -> Result<Vec<Pattern>, _> {
        texts.iter().map(|text| Pattern::substring(&without_dots(text, &current_folder))).collect()
    };
    let everything = ["*".to_owned()];
    Ok(Filter {
        include: patterns(if included.is_empty() { &everything } else { included })?,
        exclude: patterns(excluded)?,
    })
}

/// Resolves the folders `.` and `..`, which no recorded path has. A pattern that starts with one starts here.
fn without_dots(pattern: &str, current_folder: &str) -> String {
    let is_dots = |name: &&str| matches!(*name, "." | "..");
    let names: Vec<&str> = pattern.split(SLASHES).collect();
    let mut plain = Vec::new();
    if is_dots(&names[0]) {
        plain.extend(current_folder.trim_end_matches(SLASHES).split(SLASHES));
    }
    for &name in &names {
        match name {
            ".." => _ = plain.pop(),
            "." => {}
            _ => plain.push(name),
        }
    }
    // A folder is not the start of a longer name.
    plain.extend(names.last().is_some_and(is_dots).then_some(""));
    plain.join("/")
}

fn substitution(pair: &str) -> Result<Substitution> {
    let remedy = || anyhow!("--substitute_pdb_source_path {pair}: write the old and the new folder as OLD?NEW");
    let (from, to) = pair.split_once('?').filter(|(from, to)| !from.is_empty() && !to.is_empty()).ok_or_else(remedy)?;
    Ok(Substitution::prefix(from, &std::path::absolute(path(to))?.to_string_lossy()))
}

fn diff(text: &str) -> Result<AddedLines> {
    let (file, root) = text.split_once('?').map_or((text, None), |(file, root)| (file, Some(path(root))));
    Ok(AddedLines::read(&path(file), root.as_deref())?.in_any_case())
}

#[cfg(test)]
mod tests {
    #[test]
    fn dots_in_a_pattern_name_folders() {
        for (pattern, plain) in [
            (".", "C:/work/build/"),
            (r"..\src", "C:/work/src"),
            ("./gen/*.cpp", "C:/work/build/gen/*.cpp"),
            (r"D:\a\b\..\.\c\", "D:/a/c/"),
            (".cpp", ".cpp"),
            ("", ""),
        ] {
            assert_eq!(super::without_dots(pattern, r"C:\work\build"), plain);
        }
    }
}
