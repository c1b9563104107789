use std::path::PathBuf;
pub struct Server;
impl Server {
    pub fn new(_: &str, _: Option<PathBuf>) -> Server {
        Server
    }
    pub(super) fn fetch(&self, _: &[&str], _: &mut super::Refusals) -> Option<PathBuf> {
        None
    }
}
