//! Acks, and changes of invisible time.

use gantry_protocol::code::response;
use gantry_protocol::pop::{AckRequest, BatchAckRequest, ChangeInvisibleRequest, Renewed};
use gantry_protocol::{Command, fastjson};

use super::check_invisible_time;
use crate::handlers::Context;
use crate::node::Node;
use crate::pop::{Claim, Receipts};
use crate::refusal::{Answer, Refusal};

pub async fn ack(Context { node, .. }: Context, request: Command) -> Answer {
    take_one(&node, AckRequest::parse(&request.fields)?, None).await.map(|_| Command::success())
}

pub async fn change_invisible_time(Context { node, .. }: Context, request: Command) -> Answer {
    let ChangeInvisibleRequest { group, topic, handle, invisible_ms } = ChangeInvisibleRequest::parse(&request.fields)?;
    check_invisible_time(&node, invisible_ms)?;
    let pop_ms = take_one(&node, AckRequest { group, topic, handle }, Some(invisible_ms)).await?;
    Ok(Renewed { pop_ms, invisible_ms }.to_command(handle.ordered))
}

pub async fn ack_batch(Context { node, .. }: Context, request: Command) -> Answer {
    const MOST: usize = BatchAckRequest::MAX_MESSAGES;
    let BatchAckRequest { acks, .. } = fastjson::from_slice(&request.body)?;
    match acks.iter().flat_map(|ack| ack.offsets()).take(MOST + 1).count() {
        0 => return Err(Refusal::new(response::NO_MESSAGE, "the batch names no message")),
        1..=MOST if acks.len() <= MOST => {}
        _ => return Err(Refusal::invalid(format_args!("a batch may acknowledge at most {MOST} messages"))),
    }
    let alike = acks.chunk_by(|one, other| one.topic == other.topic && one.group == other.group);
    let taken = alike.map(|acks| {
        let claims = acks
            .iter()
            .flat_map(|ack| ack.offsets().map(|offset| Claim { queue_id: ack.queue_id, offset, stamp_ms: ack.pop_ms }));
        let (topic, group) = (acks[0].topic.clone(), acks[0].group.clone());
        node.take_receipts(Receipts { topic, group, claims: claims.collect(), invisible_ms: None })
    });
    let verdicts = futures::future::try_join_all(taken.collect::<Vec<_>>()).await?;
    let stale = verdicts.into_iter().flatten().enumerate().filter(|(_, verdict)| verdict.is_none());
    Ok(BatchAckRequest::response(&stale.map(|(place, _)| place).collect::<Vec<_>>()))
}

/// Returns the stamp of the delivery's newest handle.
async fn take_one(node: &Node, request: AckRequest<'_>, invisible_ms: Option<u64>) -> Result<i64, Refusal> {
    let AckRequest { group, topic, handle } = request;
    let (queue_id, offset) = (handle.queue_id, handle.offset);
    if handle.broker_name != node.config.broker_name {
        let remark = format_args!("this receipt handle is for broker {:.200?}", handle.broker_name);
        return Err(Refusal::new(response::NO_MESSAGE, remark));
    }
    let claims = vec![Claim { queue_id, offset, stamp_ms: handle.pop_ms }];
    let receipts = Receipts { topic: topic.to_owned(), group: group.to_owned(), claims, invisible_ms };
    match node.take_receipts(receipts).await?[..] {
        [Some(stamp_ms)] => Ok(stamp_ms),
        _ if !node.store().machine().topics.contains_key(topic) => Err(Refusal::no_topic(topic)),
        _ => Err(Refusal::new(
            response::NO_MESSAGE,
            format_args!(
                "the receipt handle of offset {offset} in queue {queue_id} is no longer valid: the message has been \
                 acknowledged or delivered again, or the group has been reset"
            ),
        )),
    }
}
