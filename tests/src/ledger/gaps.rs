//! How much a client noticed of a fault.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Ledger, Millis, Stream};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub from: Millis,
    pub to: Millis,
}

impl Gap {
    pub fn length(self) -> Millis {
        self.to - self.from
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// The longest silence in any one of the streams that were asked for.
    pub acks: Gap,
    /// The longest silence of either consumer, or the longest that an acknowledged message waited for delivery.
    pub delivery: Gap,
    /// In every stream.
    pub failed: usize,
    /// Those that were not open at any moment of the gap between acks.
    pub failed_outside: usize,
    pub first_error: Option<String>,
    /// The last of those outside the gap, with how long after its end it began.
    pub last_outside: Option<(Millis, String)>,
}

/// The longest silence that overlaps the window. One that is still open counts up to the window's end.
fn longest_silence(times: impl Iterator<Item = Millis>, window: &Range<Millis>) -> Gap {
    let mut times: Vec<_> = times.filter(|&at| at < window.end).collect();
    times.sort_unstable();
    let (before, inside) = times.split_at(times.partition_point(|&at| at <= window.start));
    let marks: Vec<_> =
        [before.last().unwrap_or(&window.start)].into_iter().chain(inside).chain([&window.end]).collect();
    longest(marks.windows(2).map(|pair| Gap { from: *pair[0], to: *pair[1] }))
}

fn longest(gaps: impl Iterator<Item = Gap>) -> Gap {
    gaps.max_by_key(|gap| gap.length()).unwrap_or_default()
}

impl Ledger {
    pub fn outage(&self, window: &Range<Millis>, streams: &[Stream]) -> Outage {
        let acks_of = |stream| self.acks.iter().filter(move |ack| ack.1 == stream).map(|ack| ack.0);
        let acks = longest(streams.iter().map(|&stream| longest_silence(acks_of(stream), window)));

        let slots = |ordered| {
            let queues = self.queues.iter().filter(move |(lane, _)| lane.ordered == ordered);
            queues.flat_map(|(_, queue)| queue.slots.values())
        };
        let silences = [false, true].map(|ordered| longest_silence(slots(ordered).filter_map(|s| s.delivered), window));
        // One stalled queue does not silence its consumer.
        let waits = slots(false).chain(slots(true)).filter_map(|slot| {
            let from = slot.acked.filter(|at| window.contains(at))?;
            Some(Gap { from, to: slot.delivered.unwrap_or(window.end) })
        });

        let failures: Vec<_> = self.failures.iter().filter(|failure| window.contains(&failure.ended)).collect();
        let outside: Vec<_> = failures.iter().filter(|f| f.ended < acks.from || f.began > acks.to).collect();
        Outage {
            acks,
            delivery: longest(waits.chain(silences)),
            failed: failures.len(),
            failed_outside: outside.len(),
            last_outside: outside
                .last()
                .map(|f| (f.began.saturating_sub(acks.to), format!("{:?}: {:.300}", f.stream, f.error))),
            first_error: failures.first().map(|failure| format!("{:?}: {:.300}", failure.stream, failure.error)),
        }
    }

    /// Whether every stream has had an ack, and every queue has delivered a message that was acked, since `time`.
    pub fn flows_since(&self, time: Millis) -> bool {
        let recent = || self.acks.iter().rev().take_while(|ack| ack.0 >= time);
        let sending = [Stream::Sync, Stream::Async, Stream::Ordered].map(|stream| recent().any(|ack| ack.1 == stream));
        let delivering = self.queues.values().all(|queue| {
            let newest = queue.slots.values().rev().find(|slot| slot.acked.is_some() && slot.delivered.is_some());
            newest.is_some_and(|slot| slot.acked >= Some(time))
        });
        sending == [true; 3] && delivering
    }
}
