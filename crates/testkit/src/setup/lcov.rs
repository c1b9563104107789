//! lcov 2, beside the system's lcov 1.

use std::path::PathBuf;

use anyhow::Result;

use super::{Recipe, debian, setup_file};

const PERL_PACKAGES: &[&str] =
    &["libcapture-tiny-perl", "libdatetime-perl", "libtimedate-perl", "libjson-perl", "libperlio-gzip-perl"];

/// Returns the folder that holds its `lcov` and `genhtml`.
pub fn install() -> Result<PathBuf> {
    debian::install(PERL_PACKAGES)?;
    Ok(Recipe::new("lcov", &[setup_file!("lcov.sh"), setup_file!("debian13.sh")], ()).install()?.join("bin"))
}
