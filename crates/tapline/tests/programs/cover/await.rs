use std::future::Future;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
async fn leaf(n: u32) -> u32 {
    n + 1 // @hit
}
async fn outer(name: String) -> usize {
    let a = leaf(1) // @hit
        .await;
    let b = leaf(a).await; // @hit
    name.len() + b as usize // @hit
}
fn main() {
    let mut f = pin!(outer("x".to_string())); // @hit
    let mut cx = Context::from_waker(Waker::noop()); // @hit
    let done = f.as_mut().poll(&mut cx); // @hit
    std::hint::black_box(done == Poll::Ready(4)); // @hit
}
