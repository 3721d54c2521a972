//! One try of a pop: it looks at the queues, reads without a lock, and takes what it read if nothing has changed.

use std::ops::Range;

use gantry_protocol::pop::{InitMode, Popped, QueueChoice};
use gantry_protocol::{LogOffset, QueueOffset};

use super::haul::{Haul, Snag, Source};
use super::{dead_letters, readable_queues};
use crate::consumers::filter::Filter;
use crate::consumers::rewind::Place;
use crate::handlers::{groups, offsets};
use crate::node::{Node, now_ms};
use crate::pop::{Demand, Entry, Offer, Step, View};
use crate::refusal::Refusal;
use crate::term::Term;

/// What a request wants. It owns its parts, so that it can move to a thread that may wait for the disk.
#[derive(Clone, Default)]
pub struct Order {
    pub topic: String,
    pub group: String,
    pub queue: QueueChoice,
    pub init_mode: InitMode,
    /// For an ordered pop: its attempt id, which may be empty.
    pub attempt: Option<String>,
    pub invisible_ms: u64,
    pub max_count: usize,
    pub max_bytes: usize,
    pub filter: Option<Filter>,
    pub expression: String,
    /// It has tried to create the group's topic for dead letters.
    pub has_asked_for_topic: bool,
}

impl Order {
    pub fn place(&self, queue_id: u32) -> Place<'_> {
        Place { topic: &self.topic, queue_id, group: &self.group }
    }

    pub fn entry(&self, steps: Vec<(u32, Step)>) -> Vec<Entry> {
        vec![Entry { topic: self.topic.clone(), group: self.group.clone(), steps }]
    }
}

/// One queue that has something to give, or to be put right.
pub struct Prospect {
    pub queue_id: u32,
    pub range: Range<QueueOffset>,
    /// The first new message, by the log and in truth. They differ if the group is new here, or messages have expired.
    logged: Option<QueueOffset>,
    pub next: QueueOffset,
    pub offer: Offer,
}

impl Prospect {
    pub fn has_messages(&self) -> bool {
        match self.offer {
            Offer::New => self.next < self.range.end,
            Offer::Again(_) | Offer::Repeat(_) => true,
            Offer::Blocked => false,
        }
    }

    fn correction(&self) -> Option<Step> {
        if self.logged != Some(self.next) {
            return Some(Step::skip_to(self.next));
        }
        let (Offer::Again(known) | Offer::Repeat(known)) = &self.offer else { return None };
        let expired: Vec<_> = known.iter().map(|&(offset, _)| offset).filter(|&at| at < self.range.start).collect();
        (!expired.is_empty()).then_some(Step::Settle(expired))
    }
}

pub struct Survey<'a> {
    pub order: &'a Order,
    demand: Demand<'a>,
    upheaval: LogOffset,
    pub prospects: Vec<Prospect>,
    /// How many messages are new.
    pub rest: u64,
    /// When a message in flight can next be had.
    pub visible_ms: Option<i64>,
}

impl<'a> Survey<'a> {
    /// `upheaval` is the desk's, and must be committed.
    pub fn new(node: &Node, term: &Term, order: &'a Order, upheaval: LogOffset) -> Result<Self, Refusal> {
        let queues = readable_queues(node, &order.topic, &order.group, order.queue)?;
        let (view, store) = (View::of(term), node.store());
        let limit = view.flights().limit(node.config.max_in_flight);
        let demand = Demand { attempt: order.attempt.as_deref(), limit, now_ms: now_ms() };
        let mut survey = Self { order, demand, upheaval, prospects: Vec::new(), rest: 0, visible_ms: None };
        for queue_id in queues {
            let (at, range) = (order.place(queue_id), store.queue_range(&order.topic, queue_id));
            let (logged, offer) = survey.look(&view, queue_id);
            let skips =
                || order.init_mode == InitMode::Last && !offsets::starts_at_zero(node, at.topic, at.group, queue_id);
            let next = logged.unwrap_or_else(|| if skips() { range.end } else { range.start }).max(range.start);
            let visible_ms = view.flights().get(at).and_then(|flight| flight.visible_ms(order.attempt.is_some()));
            survey.visible_ms = survey.visible_ms.into_iter().chain(visible_ms).min();
            survey.rest += range.end.since(next);
            let prospect = Prospect { queue_id, range, logged, next, offer };
            survey.prospects.extend((prospect.has_messages() || logged != Some(next)).then_some(prospect));
        }
        Ok(survey)
    }

    fn look(&self, view: &View<'_>, queue_id: u32) -> (Option<QueueOffset>, Offer) {
        let at = self.order.place(queue_id);
        (view.next(at), view.flights().get(at).map_or(Offer::New, |flight| flight.offer(self.demand)))
    }

    /// A view in which to write, unless another request has got at one of these queues meanwhile.
    pub fn confirm<'t, 'p>(&self, term: &'t Term, used: impl IntoIterator<Item = &'p Prospect>) -> Option<View<'t>> {
        let view = View::of(term);
        let holds = |prospect: &Prospect| {
            let (logged, offer) = self.look(&view, prospect.queue_id);
            logged == prospect.logged && offer == prospect.offer
        };
        (view.upheaval() == self.upheaval && used.into_iter().all(holds)).then_some(view)
    }

    /// Never before the time for which the offers were made, or two deliveries could share a stamp.
    pub fn stamp_ms(&self) -> i64 {
        now_ms().max(self.demand.now_ms)
    }
}

pub enum Outcome {
    /// They are the client's once the log is committed up to `end`.
    Taken {
        popped: Popped,
        records: Vec<u8>,
        end: LogOffset,
    },
    Nothing {
        visible_ms: Option<i64>,
    },
    /// Something has changed, so another round may find more.
    Moved,
    NeedsDisk,
    NeedsDeadLetterTopic,
}

pub fn run(node: &Node, term: &Term, order: &Order, upheaval: LogOffset, source: Source) -> Result<Outcome, Refusal> {
    let retries = node.store().machine().groups.get(&order.group).map(|group| group.config.retry_max_times);
    let retries = u32::try_from(retries.ok_or_else(|| groups::no_group(&order.group))?).unwrap_or(0);
    let mut survey = Survey::new(node, term, order, upheaval)?;
    if survey.prospects.is_empty() {
        return Ok(Outcome::Nothing { visible_ms: survey.visible_ms });
    }
    let corrections: Vec<_> = survey.prospects.iter().filter_map(|it| Some((it.queue_id, it.correction()?))).collect();
    if !corrections.is_empty() {
        if let Some(mut view) = survey.confirm(term, &survey.prospects) {
            view.record(order.entry(corrections), &[])?;
        }
        return Ok(Outcome::Moved);
    }
    if let Some(outcome) = dead_letters::bury(node, term, &survey, retries, source)? {
        return Ok(outcome);
    }
    let is_repeat = |prospect: &Prospect| matches!(prospect.offer, Offer::Repeat(_));
    if survey.prospects.iter().any(is_repeat) {
        survey.prospects.retain(is_repeat);
    }
    let first = fastrand::usize(..survey.prospects.len());
    survey.prospects.rotate_left(first);
    take(term, &survey, source)
}

fn take(term: &Term, survey: &Survey<'_>, source: Source) -> Result<Outcome, Refusal> {
    let order = survey.order;
    let (mut haul, mut parts, mut failure) = (Haul::new(term.store(), order, source), Vec::new(), None);
    for prospect in &survey.prospects {
        match haul.add(prospect) {
            Ok((offsets, next)) if offsets.is_empty() && next == prospect.next => {}
            Ok((offsets, next)) => parts.push((prospect, offsets, next)),
            Err(Snag::NeedsDisk) => return Ok(Outcome::NeedsDisk),
            // One damaged queue must not stop the others.
            Err(Snag::Failed(error)) => failure = Some(error),
        }
        if haul.is_full() {
            break;
        }
    }
    if parts.is_empty() {
        return failure.map_or(Ok(Outcome::Moved), |error| Err(error.into()));
    }
    let Some(mut view) = survey.confirm(term, parts.iter().map(|(prospect, ..)| *prospect)) else {
        return Ok(Outcome::Moved);
    };
    let repeated = parts.iter().flat_map(|(prospect, ..)| match &prospect.offer {
        Offer::Repeat(given) => &given[..],
        _ => &[],
    });
    let stamp_ms = repeated.map(|(_, delivery)| delivery.stamp_ms).fold(survey.stamp_ms(), i64::max);
    let (invisible_ms, ordered) = (order.invisible_ms, order.attempt.is_some());
    let mut popped = Popped { pop_ms: stamp_ms, invisible_ms, ordered, rest: survey.rest, queues: Vec::new() };
    let steps = parts.into_iter().map(|(prospect, offsets, next)| {
        popped.rest = popped.rest.saturating_sub(next.since(prospect.next));
        popped.queues.push((prospect.queue_id, offsets.clone()));
        let step = match prospect.offer {
            Offer::Repeat(_) => Step::Hide { offsets, stamp_ms, invisible_ms },
            _ => Step::Deliver { offsets, next, stamp_ms, invisible_ms, attempt: order.attempt.clone() },
        };
        (prospect.queue_id, step)
    });
    let end = view.record(order.entry(steps.collect()), &[])?;
    Ok(if haul.count == 0 { Outcome::Moved } else { Outcome::Taken { popped, records: haul.records, end } })
}
