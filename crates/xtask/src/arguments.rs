//! The few options that tasks take.

use std::str::FromStr;

use anyhow::{Context, Result, bail};

pub struct Arguments(Vec<String>);

impl Arguments {
    pub fn new(words: &[String]) -> Arguments {
        Arguments(words.to_vec())
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |word| word == name).count() > 0
    }

    pub fn value<T: FromStr>(&mut self, name: &str, default: T) -> Result<T> {
        let Some(at) = self.0.iter().position(|word| word == name) else { return Ok(default) };
        let value =
            self.0.get(at + 1).and_then(|word| word.parse().ok()).with_context(|| format!("{name} needs a number"))?;
        self.0.drain(at..=at + 1);
        Ok(value)
    }

    /// The items whose names hold one of the remaining words; all of them if there is none.
    pub fn choose<T>(self, items: &[T], name: impl Fn(&T) -> &str) -> Result<Vec<&T>> {
        if let Some(word) = self.0.iter().find(|word| !items.iter().any(|item| name(item).contains(*word))) {
            bail!("nothing is named {word}; choose from {}", items.iter().map(&name).collect::<Vec<_>>().join(", "));
        }
        Ok(items
            .iter()
            .filter(|item| self.0.is_empty() || self.0.iter().any(|word| name(item).contains(word)))
            .collect())
    }
}
