mod shop {
    pub fn take(size: usize) -> usize {
        size * 2 // @take
    }
}

fn main() {
    println!("{}", shop::take(std::env::args().count()));
}
