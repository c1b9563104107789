//! One stack as text, with an arrow at the user's own frame.

use std::sync::Arc;

use tapline_core::paths::file_name;
use tapline_model::{Frame, counted, own_frame};

use super::{Form, Page, Tone};

const SUMMARY_ROWS: usize = 6;
/// Template names run to thousands of characters.
const SUMMARY_NAME_CHARS: usize = 100;

pub fn write(page: &mut Page, frames: &[Arc<Frame>]) {
    let own = own_frame(frames);
    // A stack that is all the system's has nothing better to show.
    let folds = page.form == Form::Summary && own.is_some();
    let mut at = 0;
    for (row, group) in frames.chunk_by(|a, b| folds && a.system && b.system).enumerate() {
        let is_past_own = own.is_none_or(|own| at > own);
        if folds && group[0].system && at + group.len() == frames.len() {
            // What started the program or the thread is the same in every stack.
            break;
        }
        if row >= page.limit(SUMMARY_ROWS) && is_past_own {
            page.line(Tone::Quiet, format!("    ... {}", counted((frames.len() - at) as u64, "more frame")));
            break;
        }
        match group {
            [frame] => write_frame(page, frame, own == Some(at)),
            // The outermost is the one that the user called.
            [.., called] => {
                let name = shortened(page, called.name());
                page.line(Tone::Quiet, format!("    ... {} system frames, under {name}", group.len()));
            }
            [] => {}
        }
        at += group.len();
    }
    if frames.is_empty() {
        page.line(Tone::Quiet, "    (no stack)");
    }
}

fn write_frame(page: &mut Page, frame: &Frame, is_own: bool) {
    let place = match (frame.place(), &frame.module, &frame.function) {
        (Some((file, line)), ..) => format!(" at {}", page.place(file, line)),
        (None, Some(module), Some(_)) => format!(" in {}", file_name(module)),
        _ => String::new(),
    };
    let (arrow, tone) = match frame.system {
        _ if is_own => ('>', Tone::Strong),
        true => (' ', Tone::Quiet),
        false => (' ', Tone::Plain),
    };
    let inlined = if frame.inlined { " (inlined)" } else { "" };
    page.line(tone, format!("  {arrow} {}{place}{inlined}", shortened(page, frame.name())));
}

fn shortened(page: &Page, name: String) -> String {
    let chars: Vec<char> = name.chars().collect();
    if chars.len() <= page.limit(SUMMARY_NAME_CHARS) {
        return name;
    }
    let half = SUMMARY_NAME_CHARS / 2;
    format!("{}...{}", String::from_iter(&chars[..half]), String::from_iter(&chars[chars.len() - half..]))
}
