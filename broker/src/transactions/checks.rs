//! Asks producers about the transactions that they have left open, and gives up on those that they never decide.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::request;
use gantry_protocol::record::{self, Record};
use gantry_protocol::{Command, QueueOffset, property};

use super::desk::{counted, earlier_checks, half_message};
use super::{ABANDONED_TOPIC, Outcome};
use crate::catalog::Change;
use crate::config::BrokerConfig;
use crate::connection::Session;
use crate::held::{self, Detour};
use crate::node::{Node, now_ms};
use crate::refusal::Refusal;
use crate::term::Term;

const LONGEST_TICK: Duration = Duration::from_secs(1);
/// Only a check that reaches a producer counts. This ends the wait for a group that never comes back.
const UNHEARD_LIMIT_MS: i64 = 72 * 3_600_000;
/// Java queues 2,000 checks, and drops the rest.
const CHECKS_PER_TICK: usize = 1000;
const SEND_PATIENCE: Duration = Duration::from_millis(200);

/// What the master remembers of an open transaction, so that it need not read it at every tick.
struct Watch {
    group: String,
    topic: String,
    stored_ms: i64,
    due_ms: i64,
    earlier_checks: u32,
}

#[derive(Debug, PartialEq, Eq)]
enum Duty {
    Check,
    Abandon,
}

impl Watch {
    fn new(half: &Record<'_>, config: &BrokerConfig) -> Self {
        let immunity = property::number::<u32>(half.properties, property::CHECK_IMMUNITY_SEC);
        let wait_ms =
            immunity.map_or(config.transaction_timeout.as_millis() as i64, |seconds| i64::from(seconds) * 1000);
        let earlier_checks = earlier_checks(half);
        let group = property::text(half.properties, property::PRODUCER_GROUP).unwrap_or_default().to_owned();
        let topic = held::destination(half.properties).unwrap_or_default().0.to_owned();
        let stored_ms = half.placement.stored_ms;
        Self {
            group,
            topic,
            stored_ms,
            due_ms: if earlier_checks > 0 { 0 } else { stored_ms + wait_ms },
            earlier_checks,
        }
    }

    fn duty(&self, checks: u32, most: u32, has_producer: bool, now_ms: i64) -> Option<Duty> {
        if now_ms < self.due_ms {
            None
        } else if self.earlier_checks.saturating_add(checks) >= most {
            Some(Duty::Abandon)
        } else if has_producer {
            Some(Duty::Check)
        } else {
            (now_ms - self.stored_ms > UNHEARD_LIMIT_MS).then_some(Duty::Abandon)
        }
    }
}

impl Node {
    pub async fn check_transactions(&self, term: &Arc<Term>) -> Infallible {
        let (mut watches, mut last_refusal) = (BTreeMap::new(), None);
        loop {
            let refusal = self.check_round(term, &mut watches).await.err();
            if refusal != last_refusal && refusal.as_ref().is_some_and(|refusal| *refusal != Refusal::NotMaster) {
                tracing::warn!(?refusal, "open transactions cannot be settled yet");
            }
            last_refusal = refusal;
            tokio::time::sleep(LONGEST_TICK.min(self.live().config.transaction_check_interval / 4)).await;
        }
    }

    async fn check_round(&self, term: &Term, watches: &mut BTreeMap<QueueOffset, Watch>) -> Result<(), Refusal> {
        let open = term.transactions.survey(self.store());
        watches.retain(|at, _| open.binary_search_by_key(at, |&(at, _)| at).is_ok());
        let mut round = Round { node: self, term, producers: HashMap::new(), checked: Vec::new() };
        let mut result = Ok(());
        for (at, checks) in open {
            // One transaction that cannot be read or settled must not hold up the others.
            result = result.and(round.attend(at, checks, watches).await);
            if round.checked.len() >= CHECKS_PER_TICK {
                break;
            }
        }
        if round.checked.is_empty() { result } else { result.and(term.transactions.note_checks(term, round.checked)) }
    }
}

struct Round<'a> {
    node: &'a Node,
    term: &'a Term,
    /// By group and topic, less those that have stopped reading.
    producers: HashMap<(String, String), Vec<Arc<Session>>>,
    checked: Vec<QueueOffset>,
}

impl Round<'_> {
    async fn attend(
        &mut self,
        at: QueueOffset,
        checks: u32,
        watches: &mut BTreeMap<QueueOffset, Watch>,
    ) -> Result<(), Refusal> {
        let (node, term, live) = (self.node, self.term, self.node.live());
        let (config, read) = (&live.config, || node.on_disk(move |store| half_message(store, at)));
        let interval_ms = config.transaction_check_interval.as_millis() as i64;
        let Some(watch) = watches.get_mut(&at) else {
            let Some(mut watch) = read().await?.map(|half| Watch::new(&half.record(), config)) else { return Ok(()) };
            if watch.earlier_checks.saturating_add(checks) >= config.transaction_check_max {
                // The answer to its last check may still be on its way.
                watch.due_ms = watch.due_ms.max(now_ms() + interval_ms);
            }
            watches.insert(at, watch);
            return Ok(());
        };
        let producers = self.producers.entry((watch.group.clone(), watch.topic.clone()));
        let producers = producers.or_insert_with(|| node.producers(&watch.group, &watch.topic));
        let duty = watch.duty(checks, config.transaction_check_max, !producers.is_empty(), now_ms());
        let is_owed = term.transactions.is_owed(at);
        if duty.is_none() && !is_owed {
            return Ok(());
        }
        let Some(half) = read().await? else { return Ok(()) };
        if is_owed {
            self.end(&half.record(), Outcome::Commit)?;
        } else if duty == Some(Duty::Abandon) {
            if !node.store().machine().topics.contains_key(ABANDONED_TOPIC) {
                term.commit(Change::Create { topics: vec![TopicConfig::new(ABANDONED_TOPIC, 1)], groups: Vec::new() })
                    .await?;
            }
            if self.end(&half.record(), Outcome::Abandon)? {
                tracing::warn!(group = ?watch.group, "a transaction was never decided, and is moved to {ABANDONED_TOPIC}");
            }
        } else {
            // In turn, so that one producer that cannot decide does not use up every check.
            let chosen = (at.0 + u64::from(checks)) as usize % producers.len();
            let question = question(&half.record(), checks + 1, &config.broker_name);
            if producers[chosen].send(question, SEND_PATIENCE).await {
                watch.due_ms = now_ms() + interval_ms;
                self.checked.push(at);
            } else {
                producers.remove(chosen);
            }
        }
        Ok(())
    }

    /// Returns whether the transaction was still open.
    fn end(&self, half: &Record<'_>, outcome: Outcome) -> Result<bool, Refusal> {
        let was_open = self.term.transactions.end(self.term, half, outcome)?.is_some();
        if was_open {
            self.node.stats.meters.lock().counts.note_transaction(half, outcome);
        }
        Ok(was_open)
    }
}

fn question(half: &Record<'_>, checks: u32, broker_name: &str) -> Command {
    let (topic, queue_id) = held::destination(half.properties).unwrap_or_default();
    let shown = Detour { topic: topic.to_owned(), queue_id, properties: counted(half, checks) };
    let mut body = Vec::new();
    shown.applied_to(&half.as_new()).encode(half.placement, &mut body);
    let id = property::text(half.properties, property::UNIQUE_KEY).unwrap_or_default();
    Command::request(request::CHECK_TRANSACTION_STATE)
        .with_field("topic", topic)
        .with_field("bname", broker_name)
        .with_field("commitLogOffset", half.placement.log_offset)
        .with_field("tranStateTableOffset", half.placement.queue_offset)
        .with_field("offsetMsgId", record::offset_id(half.store_host, half.placement.log_offset))
        .with_field("msgId", id)
        .with_field("transactionId", id)
        .with_body(body)
        .oneway()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checks_that_reach_a_producer_lead_to_giving_up_until_days_have_passed() {
        let watch = Watch { group: "g".into(), topic: "t".into(), stored_ms: 0, due_ms: 6000, earlier_checks: 5 };
        assert_eq!(watch.duty(10, 15, true, 5999), None);
        assert_eq!(watch.duty(9, 15, true, 6000), Some(Duty::Check));
        assert_eq!(watch.duty(10, 15, false, 6000), Some(Duty::Abandon));
        assert_eq!(watch.duty(9, 15, false, UNHEARD_LIMIT_MS), None);
        assert_eq!(watch.duty(9, 15, false, UNHEARD_LIMIT_MS + 1), Some(Duty::Abandon));
    }
}
