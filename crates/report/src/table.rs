//! Numbering things, for formats that write each of them once.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Table<T>(FxHashMap<T, usize>);

impl<T> Default for Table<T> {
    fn default() -> Table<T> {
        Table(FxHashMap::default())
    }
}

impl<T: Eq + Hash> Table<T> {
    /// Counts from 0, in the order of first sight.
    pub fn index(&mut self, item: T) -> usize {
        let next = self.0.len();
        *self.0.entry(item).or_insert(next)
    }

    pub fn into_items(self) -> Vec<T> {
        let mut items: Vec<_> = self.0.into_iter().collect();
        items.sort_unstable_by_key(|&(_, index)| index);
        items.into_iter().map(|(item, _)| item).collect()
    }
}
