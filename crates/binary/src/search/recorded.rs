use std::path::{Path, PathBuf};
pub enum Recorded {
    Image(PathBuf, crate::contents::Contents),
    Pdb(Box<crate::pdb::Pdb>),
}
impl super::Finder {
    pub fn recorded(&self, _: &Path, _: &str) -> Result<Recorded, String> {
        Err("not found".into())
    }
}
