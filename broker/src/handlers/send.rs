//! Sends. All that came in one read go to the log in one write, and are acknowledged together.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use gantry_protocol::code::{request, response};
use gantry_protocol::record::{self, Placement};
use gantry_protocol::{Frame, FrameWriter, LogOffset, property};

use super::Context;
use super::admission::{Admitted, Gate, Obstacle};
use crate::access::Caller;
use crate::live::Live;
use crate::node::{Node, now_ms};
use crate::refusal::Refusal;
use crate::replica::Progress;
use crate::term::{Term, Waited};

pub fn is_send(code: i32) -> bool {
    matches!(code, request::SEND_MESSAGE | request::SEND_MESSAGE_V2 | request::SEND_BATCH_MESSAGE)
}

pub struct Sent {
    pub stored: Option<Receipts>,
    /// By index among the requests.
    pub turned_away: Vec<(usize, Obstacle)>,
}

struct Receipt {
    index: usize,
    /// `None` for a one-way send.
    opaque: Option<i32>,
    queue_id: u32,
    messages: Range<usize>,
    extra: Option<(&'static str, String)>,
}

/// Sends that are in the log, and wait to be acknowledged.
pub struct Receipts {
    term: Arc<Term>,
    end: LogOffset,
    elected: bool,
    live: Arc<Live>,
    began: Instant,
    receipts: Vec<Receipt>,
    placements: Vec<Placement>,
}

pub fn store<'a, 'b: 'a>(context: &Context, requests: impl ExactSizeIterator<Item = &'a Frame<'b>> + Clone) -> Sent {
    let sent = try_store(context, requests);
    let is_refused = |(_, obstacle): &&(usize, Obstacle)| matches!(obstacle, Obstacle::Refused(Refusal::Error(..)));
    if let refused @ 1.. = sent.turned_away.iter().filter(is_refused).count() {
        context.node.stats.meters.lock().refused_sends += refused as u64;
    }
    sent
}

fn try_store<'a, 'b: 'a>(context: &Context, requests: impl ExactSizeIterator<Item = &'a Frame<'b>> + Clone) -> Sent {
    let node = &*context.node;
    let term = match node.term() {
        Ok(term) if term.progress().enough_replicas => term,
        Ok(_) => return refuse_all(0..requests.len(), &too_few_replicas("it was not stored"), Vec::new()),
        Err(refusal) => return refuse_all(0..requests.len(), &refusal, Vec::new()),
    };
    let (live, began, now_ms) = (node.live(), Instant::now(), now_ms());
    let (mut messages, mut receipts) = (Vec::with_capacity(requests.len()), Vec::with_capacity(requests.len()));
    let (mut turned_away, mut detours) = (Vec::new(), Vec::new());
    // Before the catalog is held, which would keep commits waiting for the signatures to be worked out.
    let callers =
        node.access.is_on().then(|| Vec::from_iter(requests.clone().map(|it| node.sender(&context.session, it))));
    let catalog = node.store().machine();
    let gate = Gate { context, live: &live, term: &term, catalog: &catalog, now_ms };
    for (index, request) in requests.enumerate() {
        let first = messages.len();
        let caller = callers.as_ref().map_or(Ok(&Caller::Trusted), |callers| callers[index].as_ref());
        match caller.map_err(|refusal| refusal.clone().into()).and_then(|it| gate.admit(request, it, &mut messages)) {
            Ok(Admitted { queue_id, detour, extra }) => {
                let opaque = (!request.is_oneway()).then_some(request.opaque);
                receipts.push(Receipt { index, opaque, queue_id, messages: first..messages.len(), extra });
                detours.extend(detour.map(|detour| (first, detour)));
            }
            Err(obstacle) => {
                messages.truncate(first);
                turned_away.push((index, obstacle));
            }
        }
    }
    drop(catalog);
    if receipts.is_empty() {
        return Sent { stored: None, turned_away };
    }
    let mut placed = Cow::Borrowed(&messages[..]);
    for (index, detour) in &detours {
        placed.to_mut()[*index] = detour.applied_to(&messages[*index]);
    }
    let mut placements = Vec::with_capacity(messages.len());
    let entries = receipts.iter().map(|receipt| &placed[receipt.messages.clone()]);
    match term.append_messages(entries, now_ms, &mut placements) {
        Ok(end) => {
            node.stats.meters.lock().note_sends(&messages, &placed, now_ms);
            let stored = Receipts { term, end, elected: node.is_elected(), live, began, receipts, placements };
            Sent { stored: Some(stored), turned_away }
        }
        Err(refusal) => refuse_all(receipts.iter().map(|receipt| receipt.index), &refusal, turned_away),
    }
}

fn refuse_all(
    indexes: impl Iterator<Item = usize>,
    refusal: &Refusal,
    mut turned_away: Vec<(usize, Obstacle)>,
) -> Sent {
    turned_away.extend(indexes.map(|index| (index, refusal.clone().into())));
    Sent { stored: None, turned_away }
}

fn too_few_replicas(fate: &str) -> Refusal {
    Refusal::new(
        response::SERVICE_NOT_AVAILABLE,
        format_args!("fewer replicas are in sync than minInSync demands; {fate}"),
    )
}

impl Receipts {
    /// The indexes of the requests that were stored.
    pub fn requests(&self) -> impl Iterator<Item = usize> {
        self.receipts.iter().map(|receipt| receipt.index)
    }

    /// The response code, if there is nothing to wait for.
    pub fn code_now(&self) -> Option<i32> {
        let progress = self.term.progress();
        (progress.epoch == Some(self.term.epoch)).then(|| self.verdict(&progress)?.ok()).flatten()
    }

    pub async fn code(&self) -> Result<i32, Refusal> {
        match self.term.wait_for(self.end, |progress| self.verdict(progress)).await? {
            Waited::Found(verdict) => verdict,
            Waited::CommittedInEndedTerm if self.term.progress().enough_replicas => Ok(response::SUCCESS),
            Waited::CommittedInEndedTerm => Err(too_few_replicas("it is stored, but on too few of them")),
            // Clients do not raise the codes below as errors, and this message may yet be lost.
            Waited::TooLong if self.elected => Err(self.term.too_slow()),
            Waited::TooLong if self.term.progress().committed < self.end => Ok(response::FLUSH_DISK_TIMEOUT),
            Waited::TooLong => Ok(response::FLUSH_SLAVE_TIMEOUT),
        }
    }

    pub fn write(&self, node: &Node, code: i32, out: &mut Vec<u8>) {
        node.stats.meters.lock().put_latencies.add(self.began.elapsed(), self.receipts.len());
        let mut ids = String::with_capacity(32);
        for receipt in &self.receipts {
            let Some(opaque) = receipt.opaque else { continue };
            let placements = &self.placements[receipt.messages.clone()];
            ids.clear();
            for placement in placements {
                if !ids.is_empty() {
                    ids.push(',');
                }
                record::push_offset_id(&mut ids, node.store_host, placement.log_offset);
            }
            let response = FrameWriter::response(out, code, opaque)
                .field("msgId", &ids)
                .field("queueId", receipt.queue_id)
                .field("queueOffset", placements[0].queue_offset)
                .field(property::REGION, &self.live.config.region)
                .field(property::TRACE_ON, self.live.config.trace_on);
            receipt.extra.iter().fold(response, |response, (name, value)| response.field(name, value)).finish(&[]);
        }
    }

    fn verdict(&self, progress: &Progress) -> Option<Result<i32, Refusal>> {
        if progress.replicated >= self.end {
            Some(Ok(response::SUCCESS))
        } else if progress.committed < self.end {
            None
        } else if self.elected {
            (!progress.enough_replicas).then(|| Err(too_few_replicas("it is stored, but on too few of them")))
        } else {
            (!progress.slave_available).then_some(Ok(response::SLAVE_NOT_AVAILABLE))
        }
    }
}
