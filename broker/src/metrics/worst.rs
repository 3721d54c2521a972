//! Keeps the largest of any number of rows, in bounded memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub struct Worst<T> {
    most: usize,
    offered: usize,
    /// Among equals the earlier stays, so that the same rows are kept from one scrape to the next.
    kept: BTreeMap<(u64, Reverse<usize>), T>,
}

impl<T> Worst<T> {
    pub fn new(most: usize) -> Self {
        Self { most, offered: 0, kept: BTreeMap::new() }
    }

    /// Returns the row that has no place any more, which may be this one.
    pub fn offer(&mut self, size: u64, row: T) -> Option<T> {
        self.offered += 1;
        self.kept.insert((size, Reverse(self.offered)), row);
        if self.kept.len() > self.most { self.kept.pop_first().map(|(_, row)| row) } else { None }
    }

    /// Largest first.
    pub fn into_rows(self) -> Vec<T> {
        self.kept.into_values().rev().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_stay_and_every_other_is_handed_back() {
        let mut worst = Worst::new(3);
        let rows = [(0, "a"), (5, "b"), (0, "c"), (0, "d"), (9, "e")];
        assert_eq!(rows.into_iter().filter_map(|(size, row)| worst.offer(size, row)).collect::<String>(), "dc");
        assert_eq!(worst.into_rows(), ["e", "b", "a"]);
    }
}
