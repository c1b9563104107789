// Derived code and drop flags take jumps that nobody wrote.
#[derive(Clone, Debug, PartialEq)]
enum Shape {
    Dot,
    Line(u32, String),
}

fn keep(shape: Shape, is_kept: bool) -> Option<Shape> {
    let copy = shape.clone();
    if is_kept { // @2/2
        return Some(copy);
    }
    None
}

fn is_small(value: u32, is_exact: bool) -> bool {
    value < 9 && is_exact // @2/4
}

fn main() {
    let line = Shape::Line(1, "a".to_string());
    let same = keep(line.clone(), true) == Some(line);
    let text = format!("{:?}", (keep(Shape::Dot, false), Shape::Dot));
    std::hint::black_box((same, text, is_small(1, true)));
}
