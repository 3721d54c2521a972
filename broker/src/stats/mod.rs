//! Throughput statistics. Rates are each replica's own; the daily totals go through the log.

mod counts;
pub mod meter;
mod series;
mod totals;
mod waits;

use std::convert::Infallible;
use std::time::Duration;

use gantry_protocol::record::NewMessage;
use parking_lot::Mutex;

pub use self::counts::Counts;
use self::meter::{Amount, MINUTE_MS, Meter, TICK_MS};
pub use self::series::Series;
pub use self::totals::{Tally, Totals};
pub use self::waits::{Backlog, Latencies};
use crate::catalog::{ByName, Change, slot};
use crate::node::{Node, now_ms};

/// Beyond this, new topics and groups count only in the broker's own meters.
const MAX_METERS: usize = 100_000;

#[derive(Default)]
pub struct Stats {
    pub meters: Mutex<Meters>,
    pub sends: Backlog,
    pub pulls: Backlog,
    pub queries: Backlog,
}

impl Stats {
    pub fn new(max_series: usize) -> Self {
        Self { meters: Mutex::new(Meters { counts: Counts::new(max_series), ..Meters::default() }), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Meters {
    pub counts: Counts,
    pub put: Meter,
    pub got: Meter,
    /// Pulls that found nothing.
    pub missed: Meter,
    pub refused_sends: u64,
    /// Messages that retention took before every group had consumed them.
    pub unconsumed_deleted: u64,
    pub put_latencies: Latencies,
    pub longest_read_ms: u64,
    /// By topic.
    pub topic_put: ByName<Meter>,
    /// By topic and group.
    pub group_got: ByName<ByName<Meter>>,
    pub sent_back: ByName<ByName<Meter>>,
    /// As of the last sample.
    count: usize,
    /// The part of `put` and `got` that is in the catalog's totals, or is none of their business.
    logged: Tally,
}

impl Meters {
    /// `placed` are the same messages as they were stored, some in other topics than they were `sent` to.
    pub fn note_sends(&mut self, sent: &[NewMessage<'_>], placed: &[NewMessage<'_>], now_ms: i64) {
        let mut at = 0;
        while let Some((first, place)) = sent.get(at).zip(placed.get(at)) {
            let rest = sent[at..].iter().zip(&placed[at..]);
            let mut amount = Amount::default();
            for (message, _) in rest.take_while(|(next, its)| next.topic == first.topic && its.topic == place.topic) {
                amount += Amount::of_request(1, message.encoded_len());
                at += 1;
            }
            self.note_put(first.topic, amount, now_ms);
            self.counts.note_sends(first, place.topic, amount);
        }
    }

    fn note_put(&mut self, topic: &str, amount: Amount, now_ms: i64) {
        self.put.add(amount, now_ms);
        if self.count < MAX_METERS || self.topic_put.contains_key(topic) {
            slot(&mut self.topic_put, topic).add(amount, now_ms);
        }
    }

    pub fn note_pull(&mut self, topic: &str, group: &str, amount: Amount, now_ms: i64) {
        if amount.messages == 0 {
            return self.missed.add(amount, now_ms);
        }
        self.got.add(amount, now_ms);
        self.counts.pulled.add(topic, group, amount);
        add_for_group(&mut self.group_got, self.count, (topic, group), amount, now_ms);
    }

    pub fn note_send_back(&mut self, topic: &str, group: &str, is_dead: bool, bytes: usize, now_ms: i64) {
        let amount = Amount::of_request(1, bytes);
        self.counts.note_send_back(topic, group, is_dead, amount);
        add_for_group(&mut self.sent_back, self.count, (topic, group), amount, now_ms);
    }

    /// Messages a second, over the last minute.
    pub fn consume_rate(&self, topic: &str, group: &str, now_ms: i64) -> f64 {
        let meter = self.group_got.get(topic).and_then(|groups| groups.get(group));
        meter.map_or(0.0, |meter| meter.window(MINUTE_MS, now_ms).rate(|it| it.messages))
    }

    pub fn unlogged(&self) -> Tally {
        Tally { put: self.put.total.messages - self.logged.put, got: self.got.total.messages - self.logged.got }
    }

    fn sample(&mut self, now_ms: i64) {
        for meter in [&mut self.put, &mut self.got, &mut self.missed] {
            meter.sample(now_ms);
        }
        self.counts.sample(now_ms);
        self.topic_put.retain(|_, meter| meter.sample(now_ms));
        self.count = self.topic_put.len();
        for topics in [&mut self.group_got, &mut self.sent_back] {
            topics.retain(|_, groups| {
                groups.retain(|_, meter| meter.sample(now_ms));
                self.count += groups.len();
                !groups.is_empty()
            });
        }
    }
}

fn add_for_group(
    meters: &mut ByName<ByName<Meter>>,
    count: usize,
    (topic, group): (&str, &str),
    amount: Amount,
    now_ms: i64,
) {
    if count < MAX_METERS || meters.get(topic).is_some_and(|groups| groups.contains_key(group)) {
        slot(slot(meters, topic), group).add(amount, now_ms);
    }
}

impl Node {
    pub async fn keep_stats(&self) -> Infallible {
        loop {
            for _ in 0..MINUTE_MS / TICK_MS {
                tokio::time::sleep(Duration::from_millis(TICK_MS as u64)).await;
                self.stats.meters.lock().sample(now_ms());
                self.write_totals();
            }
            self.stats.meters.lock().put_latencies.end_minute();
            self.log_minute();
        }
    }

    pub fn write_totals(&self) {
        let more = self.stats.meters.lock().unlogged();
        let change = Change::Totals { more, now_ms: now_ms() };
        if more != Tally::default() && !self.term().is_ok_and(|term| term.append(change).is_err()) {
            let logged = &mut self.stats.meters.lock().logged;
            *logged = Tally { put: logged.put + more.put, got: logged.got + more.got };
        }
    }

    /// Says nothing of a broker that is idle and has no lag.
    fn log_minute(&self) {
        let (extent, stats) = (self.store().extent(), &self.stats);
        let rate =
            |pick: fn(&Meters) -> &Meter| pick(&stats.meters.lock()).window(MINUTE_MS, now_ms()).rate(|it| it.messages);
        let (put_tps, get_tps) = (rate(|meters| &meters.put), rate(|meters| &meters.got));
        let dispatch_lag_bytes = extent.end.since(extent.committed);
        let slave_lag_bytes = self.replica.slaves().iter().map(|slave| slave.lag_bytes).max().unwrap_or(0);
        let waiting_requests = stats.sends.requests() + stats.pulls.requests() + stats.queries.requests();
        if put_tps + get_tps > 0.0 || dispatch_lag_bytes + slave_lag_bytes > 0 || waiting_requests > 0 {
            let [put_tps, get_tps] = [put_tps, get_tps].map(|rate| (rate * 100.0).round() / 100.0);
            tracing::debug!(put_tps, get_tps, dispatch_lag_bytes, waiting_requests, slave_lag_bytes, "the last minute");
        }
    }
}
