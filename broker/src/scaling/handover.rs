//! A leaving master's work: giving messages to its heir, and making consumers let go of its queues.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::Command;
use gantry_protocol::code::request;
use gantry_protocol::scaling::{Stage, to_json};
use gantry_store::{Store, StoreError, Stored};

use super::{Phase, backlog, is_past_grace};
use crate::catalog::{ByName, Catalog, Change};
use crate::held;
use crate::node::{Node, now_ms};
use crate::refusal::Refusal;
use crate::term::Term;

const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
const CALL_PATIENCE: Duration = Duration::from_secs(15);
/// Java forgets a broker's address a second after a route without it, and must have dropped its queues by then.
const TICK: Duration = Duration::from_millis(400);
const BATCH_MESSAGES: u64 = 1024;
const BATCH_BYTES: usize = 4 << 20;

impl Node {
    pub async fn see_to_leaving(&self, term: &Arc<Term>) -> Infallible {
        let mut changes = self.journal.topic_changes();
        loop {
            let phase = self.store().machine().phase.clone();
            let Phase { stage, since_ms, heir: Some(heir) } = &phase else {
                // The sender lives as long as `self`.
                let _ = changes.changed().await;
                continue;
            };
            if *stage == Stage::Hidden && !is_past_grace(*since_ms, now_ms()) {
                let groups = self.roster.lock().group_names();
                groups.iter().for_each(|group| self.notify_members(group));
            }
            // Dead letters stay here too. So they go last, when the drain is unlikely to be cancelled.
            let is_closed = phase.refuses_sends(now_ms()).is_some();
            if !(is_closed && self.hand_over_dead_letters(term, heir).await == Ok(true)) {
                tokio::time::sleep(TICK).await;
            }
        }
    }

    /// Returns whether there were any.
    async fn hand_over_dead_letters(&self, term: &Term, heir: &str) -> Result<bool, Refusal> {
        let note = |error: &StoreError| *term.handover_problem.lock() = Some(error.to_string());
        let records = self.on_disk(next_dead_letters).await.inspect_err(note)?;
        let Some(last) = records.last().map(Stored::record) else { return Ok(false) };
        self.hand_over(term, heir, &records).await?;
        let (topic, queue_id, next) = (last.topic.to_owned(), last.queue_id, last.placement.queue_offset + 1);
        term.commit(Change::HandedOver { topic, queue_id, next }).await?;
        Ok(true)
    }

    /// Returns once the heir has committed these messages. Those whose topic has been deleted are left out.
    pub async fn hand_over(&self, term: &Term, heir: &str, records: &[Stored]) -> Result<(), Refusal> {
        let (mut topics, mut body) = (ByName::new(), Vec::new());
        {
            let catalog = self.store().machine();
            for record in records.iter().map(Stored::record) {
                let destination = held::destination(record.properties).filter(|_| held::is_held(record.topic));
                let name = destination.map_or(record.topic, |(topic, _)| topic);
                let Some(topic) = catalog.topics.get(name) else { continue };
                topics.entry(name.to_owned()).or_insert_with(|| topic.config.clone());
                record.as_new().encode(record.placement, &mut body);
            }
        }
        let request = Command::request(request::ADOPT_MESSAGES)
            .with_field("source", &self.config.broker_name)
            .with_field("topics", String::from_utf8_lossy(&to_json(&Vec::from_iter(topics.values()))))
            .with_body(body);
        let call = async { self.transport.client(heir, CONNECT_PATIENCE).await?.call_ok(request, CALL_PATIENCE).await };
        let problem = call.await.err().map(|error| format!("the heir at {heir} did not take them: {error}"));
        term.handover_problem.lock().clone_from(&problem);
        problem.map_or(Ok(()), |problem| Err(Refusal::failed(problem)))
    }
}

/// One batch, from one queue.
fn next_dead_letters(store: &Store<Catalog>) -> Result<Vec<Stored>, StoreError> {
    let Some((topic, queue_id, part)) = backlog::dead_letters(store).into_iter().next() else { return Ok(Vec::new()) };
    let (mut records, mut bytes) = (Vec::new(), 0);
    for pointer in
        store.pointers(&topic, queue_id, part.start, part.end.since(part.start).min(BATCH_MESSAGES))?.1.iter()
    {
        let stored = store.message(pointer.offset)?;
        bytes += stored.size();
        if bytes > BATCH_BYTES && !records.is_empty() {
            break;
        }
        records.push(stored);
    }
    Ok(records)
}
