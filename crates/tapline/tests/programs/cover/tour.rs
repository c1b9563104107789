enum Shape {
    Dot,
    Line(u32),
    Square(u32),
    Box(u32, u32),
    Cube(u32),
}

fn measure(shape: &Shape) -> u32 {
    match shape { // @4/5
        Shape::Dot => 0, // @hit
        Shape::Line(length) => *length, // @hit
        Shape::Square(side) => side * side, // @hit @0/0
        Shape::Box(width, height) => width * height, // @hit
        Shape::Cube(side) => side * side * side, // @missed
    }
}

fn checked(values: &[u32], index: usize) -> u32 {
    let label = format!("value {index}"); // @hit
    let value = values[index]; // @hit @0/0
    if value > 1000 { // @1/2
        println!("{label} is large"); // @missed
    }
    value
}

fn main() {
    let mut shapes = vec![Shape::Dot, Shape::Line(2), Shape::Square(3), Shape::Box(4, 5)];
    if std::env::args().count() > 5 { // @1/2
        shapes.push(Shape::Cube(6)); // @missed
    }
    let sizes: Vec<u32> = shapes.iter().map(measure).collect();
    let worker = std::thread::spawn(move || {
        checked(&sizes, 3) // @hit
    });
    println!("{}", worker.join().unwrap()); // @hit
}
