//! A sign of life during long steps.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crossterm::cursor::{RestorePosition, SavePosition};
use crossterm::execute;
use crossterm::style::Print;
use crossterm::terminal::{Clear, ClearType, DisableLineWrap, EnableLineWrap};

/// Steps shorter than this show nothing.
const TICK: Duration = Duration::from_millis(500);

static IS_SHARED: AtomicBool = AtomicBool::new(false);

/// Says whether the program may write to the terminal at any moment, in which case no progress is shown.
pub fn set_shared(is_shared: bool) {
    IS_SHARED.store(is_shared, Ordering::Relaxed);
}

/// Shows `activity` while `work` takes long. `work` must not write to the terminal.
pub fn with_progress<T>(activity: &str, work: impl FnOnce() -> T) -> T {
    let can_draw = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    if !can_draw || super::is_quiet() || super::diversion().is_some() || IS_SHARED.load(Ordering::Relaxed) {
        return work();
    }
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel();
        scope.spawn(move || show(activity, done));
        work()
    })
}

/// Draws to the right of the cursor and leaves the cursor in place, so that a line which the program has left
/// unfinished survives.
fn show(activity: &str, done: Receiver<()>) -> io::Result<()> {
    let start = Instant::now();
    let mut is_drawn = false;
    while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        let text = format!("tapline: {activity}... {}s", start.elapsed().as_secs());
        execute!(io::stderr(), SavePosition, DisableLineWrap, Print(text), EnableLineWrap, RestorePosition)?;
        is_drawn = true;
    }
    if is_drawn {
        execute!(io::stderr(), Clear(ClearType::UntilNewLine))?;
    }
    Ok(())
}
