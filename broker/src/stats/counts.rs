//! What this process has done since it started, as the metrics tell it.

use gantry_daemon::metrics::Histogram;
use gantry_protocol::name::{DLQ_PREFIX, RETRY_PREFIX};
use gantry_protocol::property;
use gantry_protocol::record::{NewMessage, Record};

use super::meter::Amount;
use super::series::Series;
use crate::held::{self, HALF_TOPIC, LEVEL_TOPIC, TIMER_TOPIC};
use crate::transactions::Outcome;

/// Apache's buckets.
const SIZES: [f64; 6] = [1024.0, 4096.0, 524_288.0, 1_048_576.0, 2_097_152.0, 4_194_304.0];

#[derive(Clone, Default)]
pub struct Counts {
    /// By topic and type of message.
    pub sent: Series,
    /// By topic and group.
    pub pulled: Series,
    pub retried: Series,
    pub dead_letters: Series,
    /// By topic alone.
    pub commits: Series,
    pub rollbacks: Series,
    pub abandoned_transactions: u64,
    pub timers_set: u64,
    pub timers_delivered: u64,
    pub sizes: Histogram,
}

impl Counts {
    pub fn new(max_series: usize) -> Self {
        let [sent, pulled, retried, dead_letters, commits, rollbacks] =
            std::array::from_fn(|_| Series::new(max_series));
        Self {
            sent,
            pulled,
            retried,
            dead_letters,
            commits,
            rollbacks,
            sizes: Histogram::new(&SIZES),
            ..Self::default()
        }
    }

    pub(super) fn sample(&mut self, now_ms: i64) {
        let Self { sent, pulled, retried, dead_letters, commits, rollbacks, .. } = self;
        [sent, pulled, retried, dead_letters, commits, rollbacks].into_iter().for_each(|series| series.sample(now_ms));
    }

    /// Messages to the topic of `first`, which were all stored in the topic `place`.
    pub(super) fn note_sends(&mut self, first: &NewMessage<'_>, place: &str, amount: Amount) {
        let kind = match place {
            HALF_TOPIC => "transaction",
            LEVEL_TOPIC | TIMER_TOPIC => {
                self.timers_set += amount.messages;
                "delay"
            }
            _ => "normal",
        };
        self.sent.add(first.topic, kind, amount);
        self.sizes.observe(amount.bytes as f64 / amount.messages as f64, amount.messages);
        // This is how an orderly consumer gives up, and how any retries when its send-back has failed.
        if let Some(group) = first.topic.strip_prefix(RETRY_PREFIX) {
            let origin = property::text(first.properties, property::RETRY_TOPIC);
            let origin = origin.filter(|topic| gantry_protocol::name::validate_topic(topic).is_ok());
            let series = if place.starts_with(DLQ_PREFIX) { &mut self.dead_letters } else { &mut self.retried };
            series.add(origin.unwrap_or(first.topic), group, amount);
        }
    }

    pub(super) fn note_send_back(&mut self, topic: &str, group: &str, is_dead: bool, amount: Amount) {
        // It comes from a property, which a producer may have filled with anything.
        let topic = &topic[..topic.floor_char_boundary(u8::MAX.into())];
        if is_dead {
            self.dead_letters.add(topic, group, amount);
        } else {
            self.retried.add(topic, group, amount);
            self.timers_set += amount.messages;
        }
    }

    pub fn note_transaction(&mut self, half: &Record<'_>, outcome: Outcome) {
        let (topic, _) = held::destination(half.properties).unwrap_or_default();
        match outcome {
            Outcome::Commit => self.commits.add(topic, "", Amount::of_request(1, 0)),
            Outcome::Rollback => self.rollbacks.add(topic, "", Amount::of_request(1, 0)),
            Outcome::Abandon => self.abandoned_transactions += 1,
            Outcome::Carry => {}
        }
    }
}
