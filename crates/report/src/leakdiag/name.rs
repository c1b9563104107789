//! `PROGRAM_PID_LDlog_HEXTIME_sess_N.xml`. The name is all that tells when a log was taken.

use std::path::Path;

use tapline_core::Pid;
use tapline_core::paths::file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Since 1970.
    pub seconds: u64,
    pub number: u32,
}

impl Stamp {
    pub fn file_name(self, program: &str, pid: Pid) -> String {
        let name = file_name(program);
        let stem =
            name.rsplit_once('.').filter(|(_, end)| end.eq_ignore_ascii_case("exe")).map_or(name, |(stem, _)| stem);
        // The name comes from the target, and must be that of a plain file on either system.
        let is_barred = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
        let stem: String = stem.replace(is_barred, "_").chars().take(48).collect();
        format!("{stem}_{pid}_LDlog_{:x}_sess_{}.xml", self.seconds, self.number)
    }

    /// `None` if the file was renamed.
    pub fn of(path: &Path) -> Option<Stamp> {
        let name = path.file_stem()?.to_string_lossy().to_ascii_lowercase();
        let (seconds, number) = name.rsplit_once("_ldlog_")?.1.split_once("_sess_")?;
        Some(Stamp { seconds: u32::from_str_radix(seconds, 16).ok()?.into(), number: number.parse().ok()? })
    }
}
