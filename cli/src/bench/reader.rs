//! Reads one queue as a client does: one pull at a time, of up to 32 messages.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use gantry_protocol::code::{request, response};
use gantry_protocol::record::Record;
use gantry_protocol::{Command, PullHeader, QueueOffset};

use super::queues::Master;
use super::tally::Tally;
use crate::reach::{Reach, Server};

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
    broker: Server,
    group: Arc<str>,
    queue: (Arc<str>, u32),
    stretch: Stretch,
    unread: Range<QueueOffset>,
}

impl Reader {
    /// They share one connection.
    pub async fn for_each_queue(reach: &Reach, master: &Master, group: &str, stretch: Stretch) -> Result<Vec<Self>> {
        let (broker, group, mut readers) = (reach.server(&master.address).await?, Arc::from(group), Vec::new());
        for queue in master.queues.iter() {
            let end = async |code| anyhow::Ok(broker.call_ok(about(queue, code)).await?.fields.required("offset")?);
            let max = end(request::GET_MAX_OFFSET).await?;
            let unread = match stretch {
                Stretch::Stored => end(request::GET_MIN_OFFSET).await?..max,
                Stretch::New => max..QueueOffset(u64::MAX),
            };
            readers.push(Self {
                broker: broker.clone(),
                group: Arc::clone(&group),
                queue: queue.clone(),
                stretch,
                unread,
            });
        }
        Ok(readers)
    }

    pub async fn run(mut self, tally: Arc<Tally>) -> Result<()> {
        while !self.unread.is_empty() {
            let answer = self.broker.call(self.pull()).await?;
            match answer.code {
                response::SUCCESS => self.count(&answer.body, &tally)?,
                response::PULL_NOT_FOUND if self.stretch == Stretch::Stored => break,
                response::PULL_NOT_FOUND | response::PULL_RETRY_IMMEDIATELY | response::PULL_OFFSET_MOVED => {}
                code => bail!("a pull was refused with code {code}: {:?}", answer.remark.unwrap_or_default()),
            }
            self.unread.start = answer.fields.required("nextBeginOffset")?;
        }
        Ok(())
    }

    fn count(&self, mut records: &[u8], tally: &Tally) -> Result<()> {
        let (now, mut counts) = (Instant::now(), tally.counts.lock());
        while !records.is_empty() {
            match (self.stretch, tally.intended(Record::read(&mut records)?.body)) {
                (Stretch::Stored, _) => counts.received(None),
                (Stretch::New, Some(intended)) => counts.received(Some(now - intended)),
                (Stretch::New, None) => {}
            }
        }
        Ok(())
    }

    fn pull(&self) -> Command {
        about(&self.queue, request::PULL_MESSAGE)
            .with_field("consumerGroup", &self.group)
            .with_field("queueOffset", self.unread.start)
            .with_field("maxMsgNums", PULL_MESSAGES)
            .with_field("sysFlag", PullHeader::SUSPEND_FLAG | PullHeader::SUBSCRIPTION_FLAG)
            .with_field("commitOffset", 0)
            .with_field("suspendTimeoutMillis", HOLD_MILLIS)
            .with_field("subscription", "*")
            .with_field("subVersion", 0)
            .with_field("expressionType", "TAG")
    }
}

fn about((topic, queue_id): &(Arc<str>, u32), code: i32) -> Command {
    Command::request(code).with_field("topic", topic).with_field("queueId", queue_id)
}
