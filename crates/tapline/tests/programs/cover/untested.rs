pub fn tested(x: u32) -> u32 {
    x + 1 // @hit
}
pub fn untested(x: u32) -> u32 { // @missed
    if x > 10 { // @missed @0/2
        return 1; // @missed
    }
    x * 3 // @missed
} // @missed
#[test]
fn t() {
    tested(1);
}
