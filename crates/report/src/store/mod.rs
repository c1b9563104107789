//! Results and reports on disk.

mod atomic;
mod ledger;
mod load;
mod output;
#[cfg(test)]
mod tests;
mod validate;

use std::path::Path;

pub use atomic::{rehearse, write_file};
pub use load::{load, load_all};
pub use output::Output;

use crate::Result;
use crate::model::Report;

pub fn save(report: &Report, path: &Path) -> Result<()> {
    atomic::write(path, &to_json(report), readers(report))
}

fn to_json(report: &Report) -> Vec<u8> {
    let mut json = serde_json::to_vec(report).expect("the model has only text as keys");
    json.push(b'\n');
    json
}

/// A result tells where a process has its modules, which is a secret for as long as the process runs.
fn readers(report: &Report) -> atomic::Readers {
    let is_live =
        report.runs.iter().any(|run| run.snapshot.is_some() || (run.pid.is_some() && run.exit_code.is_none()));
    if is_live { atomic::Readers::Owner } else { atomic::Readers::Usual }
}
