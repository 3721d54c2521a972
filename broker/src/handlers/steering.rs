//! What a pull says about its consumer, and where the broker sends that consumer next.

use std::time::{Duration, Instant};

use gantry_daemon::allowance::memory_bytes;
use gantry_protocol::body::MASTER_ID;
use gantry_protocol::{Frame, PullHeader, QueueOffset};
use gantry_store::Batch;

use super::groups::Rights;
use super::{Context, offsets};
use crate::catalog::{Change, Group};
use crate::consumers::Moving;
use crate::consumers::broadcast::progress_name;
use crate::consumers::rewind::Place;
use crate::node::Node;
use crate::replica::Standing;
use crate::term::Term;

/// Java 4 and Go give up a queue 10 s after they are moved in it, and take it again only when they rebalance.
const REBALANCE_AFTER_MOVE: Duration = Duration::from_millis(10_500);

/// Where the consumer has to go instead of `from`, after a reset or a forced promotion.
pub fn moved_to(context: &Context, term: &Term, at: Place<'_>, from: QueueOffset) -> Option<QueueOffset> {
    let mut buffer = term.offsets.lock();
    let start = || context.node.store().queue_range(at.topic, at.queue_id).start;
    match buffer.pull_during_reset(at, from, start) {
        Some(Moving::To { target, first }) => {
            if first {
                super::members::ask_to_rebalance_after(REBALANCE_AFTER_MOVE, &context.session, at.group);
            }
            return Some(target);
        }
        Some(Moving::Arrived) => offsets::end_reset(term, &mut buffer, at),
        None => {}
    }
    drop(buffer);
    term.corrected(at, from)
}

/// Takes the offset that a pull commits, or for a broadcast consumer the one that it asks for.
pub fn note_position(Context { node, session }: &Context, term: &Term, at: Place<'_>, header: &PullHeader<'_>) {
    let commit = |at, offset| {
        // The pull itself is served all the same.
        let _ = offsets::commit(node, term, at, offset);
    };
    let from = u64::try_from(header.queue_offset).ok().map(QueueOffset);
    // Already, because the pull may be held for long.
    let end = node.store().queue_range(at.topic, at.queue_id).end;
    term.offsets.lock().note_pull(at, from.unwrap_or_default().min(end));
    header.commit_offset.into_iter().for_each(|offset| commit(at, offset));
    if !node.roster.lock().is_broadcast(at.group) {
        return;
    }
    let name = progress_name(at.group);
    let known = node.offset(at.topic, &name, at.queue_id);
    let Some(from) = from else { return };
    let slowest = {
        let roster = node.roster.lock();
        let members = roster.subscribed_members(at.group, at.topic);
        let client = roster.client_on(at.group, session.id);
        client.map(|client| term.broadcasts.lock().pulled(at, client, from, &members, known))
    };
    slowest.into_iter().for_each(|slowest| commit(Place { group: &name, ..at }, slowest.0 as i64));
}

/// Follows up what a pull has found, and returns the id of the replica that the next pull should go to.
pub fn after_read(node: &Node, at: Place<'_>, group: &Rights, batch: &Batch) -> u64 {
    let (live, term) = (node.live(), node.term().ok());
    let behind_bytes = batch.last.map_or(0, |last| node.store().extent().committed.since(last));
    if let Some(term) = term {
        term.offsets.lock().note_pull(at, batch.next.min(batch.range.end));
        if let Some(rewind) = &term.rewind {
            rewind.lock().show(at, batch.next.min(batch.range.end), Instant::now());
        }
        if live.config.disable_slow_consumers && behind_bytes > live.config.fall_behind_limit {
            disable(node, &term, at.group, behind_bytes);
        }
    }
    let is_slow = behind_bytes > memory_bytes() / 100 * u64::from(live.config.hot_memory_percent);
    match (live.config.slave_reads, is_slow) {
        (false, _) => MASTER_ID,
        (true, false) => group.usual_replica,
        (true, true) => group.replica_when_slow,
    }
}

/// Whether an elected slave serves this pull itself. Clients commit no offset with a pull that is meant for a slave.
pub fn is_slave_read(node: &Node, frame: &Frame<'_>) -> bool {
    node.live().config.slave_reads
        && matches!(*node.replica.standing().borrow(), Standing::Slave { in_sync: true, .. })
        && PullHeader::parse(&frame.fields).is_ok_and(|header| {
            let is_reset = node
                .store()
                .machine()
                .resets
                .get(header.topic)
                .is_some_and(|groups| groups.contains_key(header.consumer_group));
            header.commit_offset.is_none() && !is_reset
        })
}

fn disable(node: &Node, term: &Term, name: &str, behind_bytes: u64) {
    let Some(Group { mut config, created_at }) = node.store().machine().groups.get(name).cloned() else { return };
    config.consume_enable = false;
    if term.append(Change::PutGroup(Group { config, created_at })).is_ok() {
        tracing::warn!(
            group = name,
            behind_bytes,
            "a group is disabled, because it is behind by more than consumerFallbehindThreshold"
        );
    }
}
