//! Pops, peeks and notifications, held until there is a message if the client allows it.

use std::sync::Arc;
use std::time::Duration;

use gantry_protocol::body::TopicConfig;
use gantry_protocol::code::{request, response};
use gantry_protocol::pop::{InitMode, Notification, PeekRequest, PopRequest, Popped};
use gantry_protocol::{Command, LogOffset, name};
use tokio::sync::futures::OwnedNotified;
use tokio::sync::watch;
use tokio::time::Instant;

use super::haul::{Haul, Snag, Source};
use super::round::{self, Order, Outcome, Prospect, Survey};
use super::{check_count, check_invisible_time, readable_queues};
use crate::access::Caller;
use crate::handlers::{Context, groups, subscriptions, topics};
use crate::journal::ANY_QUEUE;
use crate::limits::{PULL_BYTES, Share};
use crate::node::{Node, blocking, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::stats::meter::Amount;
use crate::term::Term;

const MAX_HOLD: Duration = Duration::from_secs(60);
const MAX_ATTEMPT_ID_BYTES: usize = 128;
/// A pop whose time is up still gets this many rounds, as long as each gets further.
const LEAST_ROUNDS: u32 = 64;

pub async fn pop(context: Context, request: Command, caller: Caller) -> Answer {
    let (node, header) = (&context.node, PopRequest::parse(&request.fields)?);
    let PopRequest { group, topic, queue, init_mode, invisible_ms, expression, .. } = header;
    let (mut hold, term) = (Hold::new(&context, header.poll_ms), node.term()?);
    check_invisible_time(node, invisible_ms)?;
    let mut order = Order {
        init_mode,
        invisible_ms,
        attempt: attempt(header.ordered, header.attempt_id)?,
        max_count: check_count(header.max_messages)?,
        filter: subscriptions::compile(node, topic, group, header.expression_type, expression)?,
        expression: expression.to_owned(),
        ..plain_order(node, topic, group, queue)?
    };
    groups::require(node, group).await?;
    for rounds in 1.. {
        // The client asks again, and is then judged by its user's new rights.
        if context.session.closing.is_cancelled() || node.is_outdated(&caller) {
            break;
        }
        let arrival = arrival(node, &order);
        match try_once(&context, &term, &order).await {
            Ok(Outcome::Taken { popped, records, .. }) => {
                let count = popped.queues.iter().map(|(_, offsets)| offsets.len()).sum();
                node.stats.meters.lock().note_pull(topic, group, Amount::of_request(count, records.len()), now_ms());
                return Ok(popped.to_command(records));
            }
            Ok(Outcome::Nothing { visible_ms }) => match hold.wait(&order, arrival, visible_ms).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(remark) => return Ok(Command { code: response::POLLING_FULL, ..empty() }.with_remark(remark)),
            },
            Ok(Outcome::NeedsDeadLetterTopic) => {
                order.has_asked_for_topic = true;
                if let Err(refusal) = topics::create(node, TopicConfig::new(name::dead_letter_topic(group), 1)).await {
                    tracing::warn!(group, ?refusal, "cannot create a topic for dead letters");
                }
            }
            Ok(_) if rounds >= LEAST_ROUNDS && Instant::now() >= hold.deadline => break,
            Ok(_) => tokio::task::coop::consume_budget().await,
            // Held anew by the next master, it could outlast its client's patience.
            Err(Refusal::NotMaster) if hold.share.is_some() => break,
            Err(refusal) => return Err(refusal),
        }
    }
    node.stats.meters.lock().note_pull(topic, group, Amount::of_request(0, 0), now_ms());
    Ok(empty())
}

pub async fn peek(Context { node, session }: Context, request: Command) -> Answer {
    let PeekRequest { group, topic, queue, max_messages } = PeekRequest::parse(&request.fields)?;
    let term = node.term()?;
    let order = Order { max_count: check_count(max_messages)?, ..plain_order(&node, topic, group, queue)? };
    let (upheaval, _turn, worker) = (settled(&term).await?, session.disk_reads.acquire().await, node.clone());
    blocking(move || {
        let survey = Survey::new(&worker, &term, &order, upheaval)?;
        let mut haul = Haul::new(term.store(), &order, Source::Disk);
        for prospect in &survey.prospects {
            if !haul.is_full()
                && let Err(Snag::Failed(error)) = haul.add(prospect)
            {
                return Err(error.into());
            }
        }
        let code = if haul.count == 0 { response::PULL_NOT_FOUND } else { response::SUCCESS };
        let rest = survey.rest.saturating_sub(haul.count as u64);
        Ok(Command { code, ..Popped { rest, ..Popped::default() }.to_command(haul.records) })
    })
    .await
}

pub async fn notify(context: Context, request: Command) -> Answer {
    let Notification { group, topic, queue, poll_ms, ordered, attempt_id } = Notification::parse(&request.fields)?;
    let node = &context.node;
    let (mut hold, term) = (Hold::new(&context, poll_ms), node.term()?);
    let order = Order { attempt: attempt(ordered, attempt_id)?, ..plain_order(node, topic, group, queue)? };
    loop {
        let arrival = arrival(node, &order);
        let survey = Survey::new(node, &term, &order, settled(&term).await?)?;
        if survey.prospects.iter().any(Prospect::has_messages) {
            return Ok(Notification::response(true));
        }
        match hold.wait(&order, arrival, survey.visible_ms).await {
            Ok(true) => {}
            ended => return Ok(Notification::response(false).with_field("pollingFull", ended.is_err())),
        }
    }
}

/// Tells the client of a pop or a notification to ask again.
pub fn nothing_yet(code: i32) -> Command {
    if code == request::NOTIFICATION { Notification::response(false) } else { empty() }
}

fn empty() -> Command {
    Popped::default().to_command(Vec::new())
}

fn plain_order(node: &Node, topic: &str, group: &str, queue: Option<u32>) -> Result<Order, Refusal> {
    readable_queues(node, topic, group, queue)?;
    groups::rights(node, group)?;
    let (topic, group, max_bytes) = (topic.to_owned(), group.to_owned(), node.live().config.max_pull_bytes);
    Ok(Order { topic, group, queue, init_mode: InitMode::First, max_bytes, ..Order::default() })
}

fn attempt(ordered: bool, id: Option<&str>) -> Result<Option<String>, Refusal> {
    let id = ordered.then(|| id.unwrap_or_default());
    if id.is_some_and(|id| id.len() > MAX_ATTEMPT_ID_BYTES) {
        return Err(Refusal::invalid(format_args!("an attemptId may have at most {MAX_ATTEMPT_ID_BYTES} bytes")));
    }
    Ok(id.map(str::to_owned))
}

fn arrival(node: &Node, order: &Order) -> OwnedNotified {
    node.journal.arrival(&order.topic, order.queue.unwrap_or(ANY_QUEUE))
}

/// Waits until the catalog shows the last reset or deletion, and returns where that ends.
async fn settled(term: &Term) -> Result<LogOffset, Refusal> {
    let upheaval = term.pops.upheaval();
    if term.progress().committed < upheaval {
        term.committed(upheaval).await?;
    }
    Ok(upheaval)
}

/// What this has taken is committed.
async fn try_once(Context { node, session }: &Context, term: &Arc<Term>, order: &Order) -> Result<Outcome, Refusal> {
    // It limits the responses that wait for their commit, too.
    let _turn = session.disk_reads.acquire().await;
    let upheaval = settled(term).await?;
    node.term()?;
    let mut outcome = round::run(node, term, order, upheaval, Source::Memory)?;
    if let Outcome::NeedsDisk = outcome {
        let (_waiting, worker, term, order) = (node.stats.pulls.enter(1), node.clone(), term.clone(), order.clone());
        let on_disk = move || {
            let _turn = term.pops.disk_turn(&order.topic, &order.group);
            round::run(&worker, &term, &order, upheaval, Source::Disk)
        };
        outcome = blocking(on_disk).await?;
    }
    if let Outcome::Taken { end, .. } = outcome {
        term.committed(end).await?;
    }
    Ok(outcome)
}

/// A request's time of waiting.
struct Hold<'a> {
    context: &'a Context,
    deadline: Instant,
    master_changes: watch::Receiver<Option<std::time::Instant>>,
    /// Its part of `maxHeldPulls`, from when it first waits.
    share: Option<Share>,
}

impl<'a> Hold<'a> {
    fn new(context: &'a Context, poll_ms: u64) -> Self {
        let config = &context.node.live().config;
        let limit = if config.long_polling { MAX_HOLD } else { config.short_polling_time };
        let deadline = Instant::now() + Duration::from_millis(poll_ms).min(limit);
        Self { context, deadline, master_changes: context.node.master_changes.subscribe(), share: None }
    }

    /// Returns whether to look again, or why the request cannot be held.
    async fn wait(&mut self, order: &Order, arrival: OwnedNotified, visible_ms: Option<i64>) -> Result<bool, String> {
        let (now, held) = (Instant::now(), &self.context.node.limits.held_pulls);
        if now >= self.deadline {
            return Ok(false);
        }
        if self.share.is_none() {
            self.share = Some(held.take(1 + order.expression.len() / PULL_BYTES).ok_or_else(|| {
                held.note_refusal();
                format!("this broker holds {} pulls and pops (maxHeldPulls); try again", held.limit())
            })?);
        }
        let until_visible = |at_ms: i64| Duration::from_millis(at_ms.saturating_sub(now_ms()).max(1) as u64);
        let wake = visible_ms.map_or(self.deadline, |at_ms| self.deadline.min(now + until_visible(at_ms)));
        Ok(tokio::select! {
            () = arrival => true,
            () = tokio::time::sleep_until(wake) => wake < self.deadline,
            _ = self.master_changes.changed() => false,
            () = self.context.session.closing.cancelled() => false,
        })
    }
}
