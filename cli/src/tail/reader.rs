//! Reads one queue.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use gantry_protocol::body::SubscriptionData;
use gantry_protocol::code::{request, response};
use gantry_protocol::{PullHeader, QueueOffset};

use crate::exit::Exit;
use crate::message::Message;
use crate::moment::Moment;
use crate::reach::{Master, about};

const BATCH: u64 = 32;
const HOLD_MS: u64 = 15_000;

#[derive(clap::Args)]
pub struct Selection {
    pub topic: String,
    /// Only messages with this tag, or with one of 'a || b'
    #[arg(short, long)]
    tag: Option<String>,
    /// Only messages whose properties meet this SQL-92 condition
    #[arg(long, value_name = "CONDITION", conflicts_with = "tag")]
    sql: Option<String>,
    /// The group to read as, for a user who may not use the default. Its offsets are left alone
    #[arg(long, default_value = "TOOLS_CONSUMER")]
    group: String,
}

pub struct Reader<'a> {
    master: Master,
    selection: &'a Selection,
    queue: u32,
    /// What the queue held when this was opened.
    pub held: Range<QueueOffset>,
    /// What `next_stored` has yet to give, and where it goes on.
    ahead: VecDeque<Message>,
    next: QueueOffset,
}

impl<'a> Reader<'a> {
    pub async fn open(master: Master, selection: &'a Selection, queue: u32) -> Result<Self> {
        let held = master.held(&selection.topic, queue).await?;
        Ok(Self { master, selection, queue, next: held.start, held, ahead: VecDeque::new() })
    }

    pub fn place(&self) -> (String, u32) {
        (self.master.name().to_owned(), self.queue)
    }

    pub async fn seek(&mut self, moment: Moment) -> Result<()> {
        self.next = moment.offset(&self.master.server, &self.selection.topic, self.queue, self.held.clone()).await?;
        Ok(())
    }

    pub async fn next_stored(&mut self) -> Result<Option<Message>> {
        while self.ahead.is_empty() && self.next < self.held.end {
            let (messages, next) = self.read(self.next..self.held.end).await?;
            (self.ahead, self.next) = (messages.into(), next);
        }
        Ok(self.ahead.pop_front())
    }

    /// With a filter, it goes back in longer and longer steps until it has enough.
    pub async fn last(&self, count: usize) -> Result<VecDeque<Message>> {
        let (mut found, mut end, mut step) = (VecDeque::new(), self.held.end, count as u64);
        while found.len() < count && end > self.held.start {
            let start = QueueOffset(end.0.saturating_sub(step)).max(self.held.start);
            let (mut earlier, mut at) = (VecDeque::new(), start);
            while at < end {
                let (messages, next) = self.read(at..end).await?;
                earlier.extend(messages);
                earlier.drain(..earlier.len().saturating_sub(count - found.len()));
                at = next;
            }
            earlier.append(&mut found);
            (found, end, step) = (earlier, start, step.saturating_mul(8));
        }
        Ok(found)
    }

    pub async fn wait_at(&self, from: QueueOffset) -> Result<(&Self, Vec<Message>, QueueOffset)> {
        let (messages, next) = self.pull(from, BATCH, HOLD_MS).await?;
        Ok((self, messages, next))
    }

    /// The first messages of a stretch, and where the rest of it begins.
    async fn read(&self, stretch: Range<QueueOffset>) -> Result<(Vec<Message>, QueueOffset)> {
        let (mut messages, next) = self.pull(stretch.start, stretch.end.since(stretch.start).min(BATCH), 0).await?;
        messages.retain(|message| stretch.contains(&message.offset));
        // A queue that has been deleted meanwhile gives no way forward.
        Ok((messages, if next > stretch.start { next } else { stretch.end }))
    }

    async fn pull(&self, from: QueueOffset, most: u64, hold_ms: u64) -> Result<(Vec<Message>, QueueOffset)> {
        let Selection { topic, tag, sql, group } = self.selection;
        let hold = if hold_ms > 0 { PullHeader::SUSPEND_FLAG } else { 0 };
        let pull = about(request::PULL_MESSAGE, topic)
            .with_field("consumerGroup", group)
            .with_field("queueId", self.queue)
            .with_field("queueOffset", from)
            .with_field("maxMsgNums", most)
            .with_field("sysFlag", PullHeader::SUBSCRIPTION_FLAG | hold)
            .with_field("commitOffset", 0)
            .with_field("suspendTimeoutMillis", hold_ms)
            .with_field("subscription", sql.as_deref().or(tag.as_deref()).unwrap_or("*"))
            .with_field("subVersion", 0)
            .with_field("expressionType", if sql.is_some() { SubscriptionData::SQL } else { SubscriptionData::TAG });
        let server = &self.master.server;
        let answer = server.call(pull).await?;
        match answer.code {
            response::SUCCESS
            | response::PULL_NOT_FOUND
            | response::PULL_RETRY_IMMEDIATELY
            | response::PULL_OFFSET_MOVED => {}
            response::SUBSCRIPTION_PARSE_FAILED => return Err(Exit::Usage.because(server.refusal(&answer))),
            _ => return Err(server.refusal(&answer)),
        }
        Ok((Message::all_in(self.master.name(), &answer.body)?, QueueOffset(server.field(&answer, "nextBeginOffset")?)))
    }
}
