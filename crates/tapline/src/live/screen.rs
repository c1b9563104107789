//! The terminal, which may go away at any moment, as when a remote session drops.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use crossterm::event::{self, Event, KeyEvent, KeyEventKind};
use ratatui::{DefaultTerminal, Frame};

/// How long a page waits for a key before it looks for other news.
const KEY_WAIT: Duration = Duration::from_millis(100);

/// Has the whole terminal until it is dropped.
pub struct Screen {
    /// Its own destructor panics if the terminal is gone.
    terminal: ManuallyDrop<DefaultTerminal>,
    keys: Receiver<Option<KeyEvent>>,
}

impl Screen {
    pub fn open() -> io::Result<Screen> {
        let terminal = ManuallyDrop::new(ratatui::try_init()?);
        let (sender, keys) = mpsc::channel();
        // crossterm never returns from reading a terminal that has hung up, and the result must still be written.
        thread::spawn(move || read_keys(&sender));
        Ok(Screen { terminal, keys })
    }

    pub fn draw(&mut self, page: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(page).map(drop)
    }

    /// Waits a moment for a key.
    pub fn key(&self) -> io::Result<Option<KeyEvent>> {
        match self.keys.recv_timeout(KEY_WAIT) {
            Ok(key) => Ok(key),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(io::Error::other("the keyboard cannot be read")),
        }
    }
}

/// Sends even when there is no key, to learn when the screen has closed.
fn read_keys(keys: &Sender<Option<KeyEvent>>) -> io::Result<()> {
    loop {
        let key = match event::poll(KEY_WAIT * 2)?.then(event::read).transpose()? {
            Some(Event::Key(key)) if key.kind != KeyEventKind::Release => Some(key),
            _ => None,
        };
        if keys.send(key).is_err() {
            return Ok(());
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.terminal.show_cursor();
        let _ = ratatui::try_restore();
        crate::terminal::undivert();
    }
}
