//! Reads a master's queues as a client does: on one connection, with one pull of up to 32 messages open for each.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use gantry_protocol::code::{request, response};
use gantry_protocol::record::Record;
use gantry_protocol::{Frame, PullHeader, QueueOffset};

use super::queues::Master;
use super::tally::Tally;
use super::wire::Wire;
use crate::reach::{Reach, about};

const PULL_MESSAGES: u32 = 32;
const HOLD_MILLIS: u32 = 15_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stretch {
    /// What the queue holds at the start.
    Stored,
    /// What this run sends.
    New,
}

pub struct Reader {
    wire: Wire,
    master: Master,
    group: String,
    stretch: Stretch,
    /// For each of the master's queues. A pull's opaque is its place here.
    unread: Vec<Range<QueueOffset>>,
}

impl Reader {
    pub async fn connect(reach: &Reach, master: Master, group: String, stretch: Stretch) -> Result<Self> {
        let (broker, mut unread) = (reach.server(&master.address).await?, Vec::new());
        for (topic, queue_id) in master.queues.iter() {
            let end = async |code| {
                broker.field(&broker.call_ok(about(code, topic).with_field("queueId", queue_id)).await?, "offset")
            };
            let max = end(request::GET_MAX_OFFSET).await?;
            unread.push(match stretch {
                Stretch::Stored => end(request::GET_MIN_OFFSET).await?..max,
                Stretch::New => max..QueueOffset(u64::MAX),
            });
        }
        Ok(Self { wire: Wire::connect(reach, &master.address).await?, master, group, stretch, unread })
    }

    pub async fn run(mut self, tally: Arc<Tally>) -> Result<()> {
        let (mut due, mut open) = (Vec::from_iter(0..self.unread.len()), 0_usize);
        loop {
            for place in due.drain(..) {
                if !self.unread[place].is_empty() {
                    self.pull(place)?;
                    open += 1;
                }
            }
            if open == 0 {
                return Ok(());
            }
            self.wire.advance(true).await.with_context(|| format!("reading from {:?} failed", self.master.address))?;
            self.wire.answers(|answer| {
                let place = answer.opaque as usize;
                take(answer, self.unread.get_mut(place).context("an answer to no pull")?, self.stretch, &tally)?;
                open = open.saturating_sub(1);
                due.push(place);
                Ok(())
            })?;
        }
    }

    fn pull(&mut self, place: usize) -> Result<()> {
        let (topic, queue_id) = &self.master.queues[place];
        self.wire.request(request::PULL_MESSAGE, place as i32, |pull| {
            pull.field("topic", &**topic)
                .field("queueId", queue_id)
                .field("consumerGroup", &self.group)
                .field("queueOffset", self.unread[place].start.0)
                .field("maxMsgNums", PULL_MESSAGES)
                .field("sysFlag", PullHeader::SUSPEND_FLAG | PullHeader::SUBSCRIPTION_FLAG)
                .field("commitOffset", "0")
                .field("suspendTimeoutMillis", HOLD_MILLIS)
                .field("subscription", "*")
                .field("subVersion", "0")
                .field("expressionType", "TAG")
                .finish(&[]);
        })
    }
}

fn take(answer: &Frame<'_>, unread: &mut Range<QueueOffset>, stretch: Stretch, tally: &Tally) -> Result<()> {
    match answer.code {
        response::SUCCESS => count(answer.body, stretch, tally)?,
        response::PULL_NOT_FOUND if stretch == Stretch::Stored => unread.end = unread.start,
        response::PULL_NOT_FOUND | response::PULL_RETRY_IMMEDIATELY | response::PULL_OFFSET_MOVED => {}
        code => bail!("a pull was refused with code {code}: {:?}", answer.remark.as_deref().unwrap_or_default()),
    }
    unread.start = answer.fields.required("nextBeginOffset")?;
    Ok(())
}

fn count(mut records: &[u8], stretch: Stretch, tally: &Tally) -> Result<()> {
    let (now, mut counts) = (Instant::now(), tally.counts.lock());
    while !records.is_empty() {
        match (stretch, tally.intended(Record::read(&mut records)?.body)) {
            (Stretch::Stored, _) => counts.received(None),
            (Stretch::New, Some(intended)) => counts.received(Some(now - intended)),
            (Stretch::New, None) => {}
        }
    }
    Ok(())
}
