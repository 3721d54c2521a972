//! Lets old segments go, once the timers and open transactions in them have been carried forward.

use std::sync::Arc;
use std::time::SystemTime;

use gantry_protocol::{LogOffset, QueueOffset};
use gantry_store::{RetentionPolicy, Store, StoreError};

use crate::catalog::Catalog;
use crate::config::BrokerConfig;
use crate::node::{Node, blocking};
use crate::refusal::Refusal;
use crate::term::Term;
use crate::transactions::Outcome;
use crate::{held, topics};

/// The most that one round copies. The segments that this frees are deleted before more is.
const CARRY_BYTES: u64 = 256 << 20;

/// Topics and queue ids, each with its first message that is stored and still wanted.
type Wanted = Vec<(String, u32, QueueOffset)>;

impl Node {
    pub async fn expire(&self) -> Result<(), StoreError> {
        if let Ok(term) = self.term()
            && let Some((end, wanted)) = self.append_expiry(&term).await?
        {
            self.replica.appended(end);
            // If it commits later than this, the next round deletes its files.
            let _ = term.committed(end).await;
            let lost = |(topic, id, from): &(String, u32, QueueOffset)| {
                self.store().queue_range(topic, *id).start.max(*from).since(*from)
            };
            let lost: u64 = wanted.iter().map(lost).sum();
            self.stats.meters.lock().unconsumed_deleted += lost;
        }
        self.on_disk(|store| store.delete_expired_files()).await
    }

    async fn append_expiry(&self, term: &Arc<Term>) -> Result<Option<(LogOffset, Wanted)>, StoreError> {
        let live = self.live();
        let policy = policy(&live.config);
        let wanted =
            move |catalog: &Catalog, topic: &str, queue_id| first_wanted(catalog, &live.config, topic, queue_id);
        let Some(start) = self.on_disk(move |store| store.expirable(&policy, SystemTime::now(), wanted)).await? else {
            term.timers.set_crowded(false);
            return Ok(None);
        };
        if let Err(refusal) = self.carry_forward(term, start, policy.max_disk_percent).await {
            tracing::warn!(?refusal, "held messages cannot be carried forward yet, and keep their segments");
        }
        let (term, live) = (term.clone(), self.live());
        self.on_disk(move |store| {
            let wanted = all_wanted(store, &live.config);
            let end = store.expire(term.epoch, oldest_held(&term)?.map_or(start, |held| held.min(start)))?;
            Ok(end.map(|end| (end, wanted)))
        })
        .await
    }

    async fn carry_forward(&self, term: &Arc<Term>, start: LogOffset, max_disk_percent: u8) -> Result<(), Refusal> {
        let worker = term.clone();
        let (mostly_timers, space) =
            self.on_disk(move |store| Ok((is_mostly_timers(&worker)?, store.space()?))).await?;
        let is_tight = space.total - space.free.min(space.total) > space.total / 100 * u64::from(max_disk_percent);
        term.timers.set_crowded(mostly_timers && is_tight);
        // Copying such a log would free next to nothing, and the next round would begin again.
        let mut budget = if mostly_timers { 0 } else { CARRY_BYTES.min(space.free / 2) };
        while budget > 0 {
            let worker = term.clone();
            let Some((end, bytes)) = blocking(move || carry_some(&worker, start)).await? else { break };
            term.committed(end).await?;
            budget = budget.saturating_sub(bytes as u64);
        }
        Ok(())
    }
}

fn policy(config: &BrokerConfig) -> RetentionPolicy {
    RetentionPolicy {
        max_age: config.retention,
        max_log_bytes: Some(config.max_log_size).filter(|&limit| limit > 0),
        max_disk_percent: config.disk_max_used_percent,
        delete_unconsumed: config.delete_unconsumed,
    }
}

/// The first message of a queue that a size limit must leave alone.
fn first_wanted(catalog: &Catalog, config: &BrokerConfig, topic: &str, queue_id: u32) -> QueueOffset {
    match catalog.first_unconsumed(topic, queue_id) {
        Some(first) => first,
        // One of these would otherwise keep the whole log after it.
        None if held::is_held(topic) || topics::is_byproduct(config, topic) => QueueOffset(u64::MAX),
        None => QueueOffset(0),
    }
}

fn all_wanted(store: &Store<Catalog>, config: &BrokerConfig) -> Wanted {
    let first = |(topic, id): (String, u32)| {
        let start = store.queue_range(&topic, id).start;
        let from = first_wanted(&store.machine(), config, &topic, id).max(start);
        (topic, id, from)
    };
    store.queue_ends().into_keys().map(first).collect()
}

fn oldest_held(term: &Term) -> Result<Option<LogOffset>, StoreError> {
    let half = term.transactions.oldest(term.store())?.map(|half| half.record().placement.log_offset);
    Ok(half.into_iter().chain(term.timers.oldest(term.store())?).min())
}

/// An estimate, from the size of the oldest.
fn is_mostly_timers(term: &Term) -> Result<bool, StoreError> {
    let (store, extent) = (term.store(), term.store().extent());
    let Some(oldest) = term.timers.oldest(store)? else { return Ok(false) };
    let bytes = term.timers.pending().saturating_mul(store.message(oldest)?.size() as u64);
    Ok(bytes > extent.end.since(extent.start) / 4 * 3)
}

/// Returns where the entry ends and how many bytes were copied, if any were.
fn carry_some(term: &Term, start: LogOffset) -> Result<Option<(LogOffset, usize)>, Refusal> {
    while let Some(half) =
        term.transactions.oldest(term.store())?.filter(|half| half.record().placement.log_offset < start)
    {
        if let Some(end) = term.transactions.end(term, &half.record(), Outcome::Carry)? {
            return Ok(Some((end, half.size())));
        }
    }
    term.timers.carry(term, start)
}
