use crate::{gaps::Gaps, image::Image, pdb::Pdb};
impl super::Finder {
    pub fn pdb(&self, _: &Image, _: &super::Origin, _: &Gaps) -> Option<Pdb> {
        None
    }
}
