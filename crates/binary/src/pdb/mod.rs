use crate::{line_table::*, module::Module, *};
pub struct Pdb {
    pub path: std::path::PathBuf,
    pub id: String,
}
impl Pdb {
    pub fn absent_image(&self) -> image::Image {
        image::Image::absent(tapline_core::Bitness::Bits64, Vec::new())
    }
    pub fn symbols(&self, _: &Module) -> Vec<Symbol<'static>> {
        Vec::new()
    }
    pub fn frames(&self, _: &Module, _: tapline_core::Rva) -> Option<Vec<SourceFrame>> {
        None
    }
    pub fn tables(&self, _: &Module, _: Wanted) -> Vec<UnitTable> {
        Vec::new()
    }
}
