//! What the pages have in common: styles, numbers, key hints and moving through a list.

use std::collections::VecDeque;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use tapline_core::text::printable;
use tapline_model::{Amount, Growth};

/// The selection is reversed as well as marked, so nothing depends on colour.
pub const SELECTED: Style = Style::new().reversed();
pub const QUIET: Style = Style::new().dim();

/// A colour, unless `NO_COLOR` is set.
pub fn tint(color: Color) -> Style {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        Style::new()
    } else {
        Style::new().fg(color)
    }
}

/// Text that came from a target.
pub fn foreign(text: &str) -> Span<'static> {
    Span::raw(printable(text).into_owned())
}

pub fn title(frame: &mut Frame, area: Rect, text: &str) {
    frame.render_widget(Line::from(vec![" tapline ".bold().reversed(), " ".into(), foreign(text).bold()]), area);
}

pub fn waiting(frame: &mut Frame, text: &str) {
    title(frame, frame.area(), text);
}

pub fn key_hints(frame: &mut Frame, area: Rect, hints: &[(&str, &str)]) {
    let spans = hints.iter().flat_map(|(key, action)| {
        [Span::styled(format!(" {key}"), tint(Color::Cyan).bold()), Span::raw(format!(" {action} "))]
    });
    frame.render_widget(Line::from_iter(spans), area);
}

/// In raw mode Ctrl-C is a key like any other.
pub fn is_interrupt(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL)
}

/// A place in a list, and the part of the list that is on screen.
#[derive(Default)]
pub struct Cursor {
    pub at: usize,
    top: usize,
    height: usize,
}

impl Cursor {
    pub fn at(at: usize) -> Cursor {
        Cursor { at, ..Cursor::default() }
    }

    pub fn press(&mut self, key: KeyCode, length: usize) {
        let at = match key {
            KeyCode::Up | KeyCode::Char('k') => self.at.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.at + 1,
            KeyCode::PageUp => self.at.saturating_sub(self.height),
            KeyCode::PageDown => self.at + self.height,
            KeyCode::Home => 0,
            KeyCode::End => length,
            _ => self.at,
        };
        self.at = at.min(length.saturating_sub(1));
    }

    /// The items that fit in `height` rows, each with whether it is the selected one.
    pub fn visible<'a, T>(&mut self, items: &'a [T], height: u16) -> impl Iterator<Item = (&'a T, bool)> + use<'a, T> {
        self.height = usize::from(height).max(1);
        self.at = self.at.min(items.len().saturating_sub(1));
        self.top = self.top.min(items.len().saturating_sub(self.height));
        self.top = self.top.clamp((self.at + 1).saturating_sub(self.height), self.at);
        let at = self.at;
        items.iter().enumerate().skip(self.top).take(self.height).map(move |(index, item)| (item, index == at))
    }
}

/// As `512 B` or `1.5 MiB`.
pub fn bytes(count: u64) -> String {
    match count.checked_ilog(1024).unwrap_or(0) {
        0 => format!("{count} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
            format!("{:.1} {unit}", count as f64 / 1024f64.powi(power as i32))
        }
    }
}

pub fn rate(bytes_per_second: i64) -> Span<'static> {
    let amount = bytes(bytes_per_second.unsigned_abs());
    match bytes_per_second {
        0 => Span::styled("flat", QUIET),
        1.. => Span::styled(format!("+{amount}/s"), tint(Color::Red)),
        _ => Span::styled(format!("-{amount}/s"), tint(Color::Green)),
    }
}

/// Empty unless the growth looks like a leak.
pub fn steady_mark(growth: Growth, text: &'static str) -> Span<'static> {
    Span::styled(if growth.steady { text } else { "" }, tint(Color::Red))
}

/// A small chart that runs from the least of the values to the greatest.
pub fn trend(series: &VecDeque<Amount>) -> String {
    let values: Vec<u64> = series.iter().map(|held| held.bytes).collect();
    let (least, greatest) = (values.iter().min().unwrap_or(&0), values.iter().max().unwrap_or(&0));
    let level = |value: &u64| (u128::from(value - least) * 6).div_ceil(u128::from(greatest - least).max(1));
    values.iter().map(|value| ['▁', '▂', '▃', '▄', '▅', '▆', '▇'][level(value) as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_selection_stays_on_screen_when_the_list_shrinks() {
        let mut cursor = Cursor::default();
        cursor.press(KeyCode::End, 5);
        assert_eq!(Vec::from_iter(cursor.visible(&[0, 1, 2, 3, 4], 2)), [(&3, false), (&4, true)]);
        assert_eq!(Vec::from_iter(cursor.visible(&[0, 1], 2)), [(&0, false), (&1, true)]);
        assert_eq!(cursor.visible(&[0; 0], 0).count(), 0);
    }

    #[test]
    fn numbers_of_any_size_can_be_shown() {
        assert_eq!([0, 1023, 1536, u64::MAX].map(bytes), ["0 B", "1023 B", "1.5 KiB", "16.0 EiB"]);
        let held = |bytes| Amount { bytes, blocks: 1 };
        assert_eq!(trend(&[0, u64::MAX / 2, u64::MAX].map(held).into()), "▁▄▇");
        assert_eq!(trend(&[7, 7].map(held).into()), "▁▁");
    }
}
