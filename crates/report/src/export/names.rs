//! Function names for readers that know a function by its name alone.

use rustc_hash::FxHashMap;

/// The names of one file, and how often each was asked for.
#[derive(Default)]
pub struct UniqueNames(FxHashMap<String, u32>);

impl UniqueNames {
    /// Returns `name`, with its line added if it is empty or taken, and with a number too if that is not enough.
    pub fn claim(&mut self, name: String, line: u32) -> String {
        if !name.trim().is_empty() && self.count(&name) == 1 {
            return name;
        }
        let name = if name.is_empty() { format!("(line {line})") } else { format!("{name} (line {line})") };
        match self.count(&name) {
            1 => name,
            count => format!("{name} #{count}"),
        }
    }

    fn count(&mut self, name: &str) -> u32 {
        let count = self.0.entry(name.into()).or_default();
        *count += 1;
        *count
    }
}
