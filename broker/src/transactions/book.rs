//! Which transactions are open. A half message opens one without any entry, so that it costs no more than a send.

use std::collections::BTreeMap;

use gantry_protocol::QueueOffset;
use serde::{Deserialize, Serialize};

/// Goes to the log in one entry with the messages that it releases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    Ended(Vec<QueueOffset>),
    /// Their producers have been asked once more.
    Checked(Vec<QueueOffset>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Book {
    /// Every transaction from here on is open, and has never been checked.
    untouched: QueueOffset,
    /// The open ones before that, with their number of checks.
    open: BTreeMap<QueueOffset, u32>,
}

impl Book {
    pub fn apply(&mut self, entry: &Entry) {
        let (Entry::Ended(transactions) | Entry::Checked(transactions)) = entry;
        for at in transactions {
            self.open.extend((self.untouched.0..=at.0).map(|skipped| (QueueOffset(skipped), 0)));
            self.untouched = self.untouched.max(*at + 1);
            match entry {
                Entry::Ended(_) => drop(self.open.remove(at)),
                Entry::Checked(_) => drop(self.open.entry(*at).and_modify(|checks| *checks += 1)),
            }
        }
    }

    /// How often an open transaction has been checked, or `None` if it has ended.
    pub fn checks(&self, at: QueueOffset) -> Option<u32> {
        if at >= self.untouched { Some(0) } else { self.open.get(&at).copied() }
    }

    /// Oldest first. `end` is the end of the half messages' queue.
    pub fn all_open(&self, end: QueueOffset) -> impl Iterator<Item = QueueOffset> {
        self.open.keys().copied().chain((self.untouched.0..end.0).map(QueueOffset))
    }

    pub fn count(&self, end: QueueOffset) -> u64 {
        self.open.len() as u64 + end.since(self.untouched)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transactions_end_in_any_order_and_a_check_reopens_none() {
        let (mut book, at) = (Book::default(), |offsets: &[u64]| offsets.iter().copied().map(QueueOffset).collect());
        for entry in [
            Entry::Ended(at(&[3, 1])),
            Entry::Checked(at(&[0, 1, 4])),
            Entry::Checked(at(&[0])),
            Entry::Ended(at(&[3])),
        ] {
            book.apply(&entry);
        }
        let book: Book = serde_json::from_slice(&serde_json::to_vec(&book).unwrap()).unwrap();
        let checks = [0, 1, 2, 3, 4, 5].map(|at| book.checks(QueueOffset(at)));
        assert_eq!(checks, [Some(2), None, Some(0), None, Some(1), Some(0)]);
        assert_eq!(book.all_open(QueueOffset(6)).collect::<Vec<_>>(), at(&[0, 2, 4, 5]));
        assert_eq!(book.count(QueueOffset(6)), 4);
    }
}
