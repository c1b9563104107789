use tapline_core::Rva;
pub fn fill(_: &crate::module::Module, _: &[std::ops::Range<Rva>], _: &mut Vec<super::Span>) -> Vec<Rva> {
    Vec::new()
}
