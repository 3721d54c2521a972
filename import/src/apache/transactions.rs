//! Which of Apache's transactions are open. It is pure, and is shown the records in the order of the log.
//!
//! Apache notes an end in a hidden topic, up to seconds late. Each check stores the half message once more.

use std::collections::{BTreeMap, HashMap};

use gantry_protocol::record::{Record, sys_flag};
use gantry_protocol::{LogOffset, QueueOffset, property};

pub const ENDS_TOPIC: &str = "RMQ_SYS_TRANS_OP_HALF_TOPIC";
/// Its offset among the half messages says how far all are settled or stored again.
pub const CHECKER_GROUP: &str = "CID_RMQ_SYS_TRANS";
/// On a half message that was stored again without a check.
pub const FIRST_OFFSET: &str = "TRAN_PREPARED_QUEUE_OFFSET";
const END_TAG: &str = "d";

/// The same in every copy of one half message, and in the message that its commit delivers.
type Identity = (Box<str>, i64);

pub struct Half {
    pub offset: LogOffset,
    pub size: usize,
    identity: Option<Identity>,
}

#[derive(Default)]
pub struct Transactions {
    checked_to: QueueOffset,
    open: BTreeMap<QueueOffset, Half>,
    by_identity: HashMap<Identity, QueueOffset>,
}

impl Transactions {
    pub fn new(checked_to: QueueOffset) -> Self {
        Self { checked_to, ..Self::default() }
    }

    pub fn see_half(&mut self, half: &Record<'_>, size: usize) {
        let at = half.placement.queue_offset;
        if at < self.checked_to {
            return;
        }
        if [property::TRANSACTION_CHECKS, FIRST_OFFSET].iter().any(|it| property::text(half.properties, it).is_some()) {
            self.end_that_of(half);
        }
        let identity = identity(half);
        self.by_identity.extend(identity.clone().map(|identity| (identity, at)));
        self.open.insert(at, Half { offset: half.placement.log_offset, size, identity });
    }

    pub fn see_ends(&mut self, note: &Record<'_>) {
        if property::text(note.properties, property::TAGS) == Some(END_TAG) {
            let ended = str::from_utf8(note.body).unwrap_or_default().split(',').filter_map(|at| at.parse().ok());
            ended.for_each(|at| self.end(QueueOffset(at)));
        }
    }

    /// A commit whose note a stop has lost would otherwise be delivered twice.
    pub fn see_message(&mut self, message: &Record<'_>) {
        let is_commit = message.sys_flag & sys_flag::TRANSACTION_MASK == sys_flag::TRANSACTION_COMMIT;
        if !self.open.is_empty() && (is_commit || message.topic == gantry_broker::offline::ABANDONED_TOPIC) {
            self.end_that_of(message);
        }
    }

    /// Oldest first.
    pub fn into_open(self) -> impl Iterator<Item = Half> {
        self.open.into_values()
    }

    fn end_that_of(&mut self, record: &Record<'_>) {
        if let Some(at) = identity(record).and_then(|identity| self.by_identity.remove(&identity)) {
            self.open.remove(&at);
        }
    }

    fn end(&mut self, at: QueueOffset) {
        if let Some(identity) = self.open.remove(&at).and_then(|half| half.identity)
            && self.by_identity.get(&identity) == Some(&at)
        {
            self.by_identity.remove(&identity);
        }
    }
}

/// A producer may send one message object twice, with the same unique key.
fn identity(record: &Record<'_>) -> Option<Identity> {
    Some((property::text(record.properties, property::UNIQUE_KEY)?.into(), record.born_ms))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::record;

    fn half(at: u64, properties: &'static str) -> Record<'static> {
        record("half", at, at, properties)
    }

    fn open(transactions: Transactions) -> Vec<u64> {
        transactions.into_open().map(|half| half.offset.0).collect()
    }

    #[test]
    fn one_note_ends_several_and_what_the_checker_has_passed_is_settled() {
        let mut transactions = Transactions::new(QueueOffset(1));
        (0..5).for_each(|at| transactions.see_half(&half(at, ""), 0));
        transactions.see_ends(&Record { body: b"1,3,junk,", ..half(0, "TAGS\x01d") });
        transactions.see_ends(&Record { body: b"2", ..half(1, "TAGS\x01other") });
        assert_eq!(open(transactions), [2, 4]);
    }

    #[test]
    fn a_checked_copy_replaces_its_half_but_a_second_send_does_not() {
        let mut transactions = Transactions::default();
        transactions.see_half(&half(0, "UNIQ_KEY\x01a"), 0);
        transactions.see_half(&Record { born_ms: 9, ..half(1, "UNIQ_KEY\x01a") }, 0);
        transactions.see_half(&half(2, "UNIQ_KEY\x01a\x02TRANSACTION_CHECK_TIMES\x011"), 0);
        assert_eq!(open(transactions), [1, 2]);
    }

    #[test]
    fn a_delivered_commit_ends_its_transaction_without_a_note() {
        let mut transactions = Transactions::default();
        transactions.see_half(&half(0, "UNIQ_KEY\x01a"), 0);
        transactions.see_half(&half(1, "UNIQ_KEY\x01b"), 0);
        transactions.see_message(&Record { sys_flag: sys_flag::TRANSACTION_COMMIT, ..half(0, "UNIQ_KEY\x01a") });
        transactions.see_message(&half(1, "UNIQ_KEY\x01b"));
        assert_eq!(open(transactions), [1]);
    }
}
