use crate::{Function, module::Module};
use tapline_core::Rva;
pub fn read(_: &Module, _: &str, _: Rva, _: Rva, _: &mut Vec<Rva>) -> Option<()> {
    None
}
pub fn read_registered(_: &Module, _: &Function, _: &mut Vec<Rva>) -> Option<()> {
    None
}
