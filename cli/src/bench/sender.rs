//! One connection that pipelines sends. They look like the Java client's, each with a unique key for the index.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::{Context, Result};
use gantry_protocol::code::{request, response};
use tokio_util::sync::CancellationToken;

use super::pace::Pace;
use super::queues::Master;
use super::tally::Tally;
use super::wire::Wire;
use crate::reach::Reach;

/// Sends are encoded about this far ahead of the socket.
const OUTPUT_BYTES: usize = 128 << 10;
const HEX: &[u8; 16] = b"0123456789ABCDEF";

pub struct Sender {
    wire: Wire,
    encoder: Encoder,
    window: usize,
}

impl Sender {
    pub async fn connect(reach: &Reach, master: Master, size: usize, window: usize) -> Result<Self> {
        let (wire, body) =
            (Wire::connect(reach, &master.address).await?, (0..size).map(|_| fastrand::u8(..)).collect());
        Ok(Self { wire, encoder: Encoder { master, body, properties: String::new() }, window })
    }

    /// Returns once every send has been answered.
    pub async fn run(self, pace: Arc<Pace>, tally: Arc<Tally>, stop: CancellationToken) -> Result<()> {
        let failure = format!("sending to {:?} failed", self.encoder.master.address);
        self.exchange(&pace, &tally, &stop).await.context(failure)
    }

    async fn exchange(self, pace: &Pace, tally: &Tally, stop: &CancellationToken) -> Result<()> {
        let Self { mut wire, mut encoder, window } = self;
        let (mut flights, mut ticks) = (Flights::default(), pace.ticks.subscribe());
        loop {
            if wire.is_written() && !stop.is_cancelled() {
                let (now, born_ms) = (Instant::now(), UNIX_EPOCH.elapsed()?.as_millis() as u64);
                for number in pace.take((window - flights.open).min(1 + OUTPUT_BYTES / encoder.body.len()), now) {
                    let intended = pace.intended(number, now);
                    encoder.encode(flights.depart(intended), number, tally.stamp(intended), born_ms, &mut wire)?;
                }
            }
            if flights.open == 0 && (stop.is_cancelled() || pace.is_over()) {
                return Ok(());
            }
            tokio::select! {
                biased;
                advanced = wire.advance(flights.open > 0) => advanced?,
                _ = ticks.changed() => {}
                () = stop.cancelled(), if flights.open == 0 => {}
            }
            take_answers(&mut wire, &mut flights, tally)?;
        }
    }
}

fn take_answers(wire: &mut Wire, flights: &mut Flights, tally: &Tally) -> Result<()> {
    let (now, mut counts) = (Instant::now(), tally.counts.lock());
    wire.answers(|answer| {
        match flights.arrive(answer.opaque) {
            Some(intended) if answer.code == response::SUCCESS => counts.acknowledged(now - intended),
            Some(_) => counts.refused(answer.code, answer.remark.as_deref().unwrap_or_default()),
            None => {}
        }
        Ok(())
    })
}

/// The sends that wait for an answer. Opaques count up, and answers may come in any order.
#[derive(Default)]
struct Flights {
    first_opaque: i32,
    intended: VecDeque<Option<Instant>>,
    open: usize,
}

impl Flights {
    fn depart(&mut self, intended: Instant) -> i32 {
        self.intended.push_back(Some(intended));
        self.open += 1;
        self.first_opaque.wrapping_add(self.intended.len() as i32 - 1)
    }

    fn arrive(&mut self, opaque: i32) -> Option<Instant> {
        let intended = self.intended.get_mut(opaque.wrapping_sub(self.first_opaque) as u32 as usize)?.take()?;
        self.open -= 1;
        while self.intended.pop_front_if(|first| first.is_none()).is_some() {
            self.first_opaque = self.first_opaque.wrapping_add(1);
        }
        Some(intended)
    }
}

struct Encoder {
    master: Master,
    body: Vec<u8>,
    properties: String,
}

impl Encoder {
    fn encode(&mut self, opaque: i32, number: u64, stamp: [u8; 16], born_ms: u64, wire: &mut Wire) -> Result<()> {
        let (topic, queue_id) = &self.master.queues[opaque as u32 as usize % self.master.queues.len()];
        self.body[..stamp.len()].copy_from_slice(&stamp);
        let key = (u128::from_be_bytes(stamp) >> 64 << 64 | u128::from(number)).to_be_bytes();
        let digits = key.map(|byte| [HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 0xf)]]);
        self.properties.clear();
        self.properties.extend(["UNIQ_KEY\x01", str::from_utf8(digits.as_flattened())?, "\x02WAIT\x01true\x02"]);
        wire.request(request::SEND_MESSAGE_V2, opaque, |send| {
            send.field("a", "gantry-bench")
                .field("b", &**topic)
                .field("c", "TBW102")
                .field("d", "4")
                .field("e", queue_id)
                .field("f", "0")
                .field("g", born_ms)
                .field("h", "0")
                .field("i", &self.properties)
                .field("j", "0")
                .field("k", "false")
                .field("m", "false")
                .finish(&self.body);
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_answer_finds_its_send_in_any_order_and_only_once() {
        let (mut flights, now) = (Flights { first_opaque: i32::MAX, ..Flights::default() }, Instant::now());
        let times = [0, 1, 2].map(|seconds| now + Duration::from_secs(seconds));
        let [first, second, third] = times.map(|time| flights.depart(time));
        let arrivals = [second, second, 7, first, third].map(|opaque| flights.arrive(opaque));
        assert_eq!(arrivals, [Some(times[1]), None, None, Some(times[0]), Some(times[2])]);
        assert_eq!((flights.open, flights.intended.len()), (0, 0));
    }
}
