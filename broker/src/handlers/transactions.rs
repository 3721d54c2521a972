//! A producer's decision on its transaction, and an operator's second chance for one that was abandoned.

use gantry_protocol::record::{NewMessage, sys_flag};
use gantry_protocol::{Command, property};

use super::{Context, query};
use crate::access::Permit;
use crate::held::{self, Detour, HALF_TOPIC};
use crate::refusal::{Answer, Refusal};
use crate::transactions::{ABANDONED_TOPIC, Outcome};

pub async fn end(Context { node, .. }: Context, request: Command, permit: Permit) -> Answer {
    let fields = &request.fields;
    let (group, at): (&str, i64) = (fields.required("producerGroup")?, fields.required("tranStateTableOffset")?);
    let offset = query::quoted_offset(&request, "commitLogOffset")?;
    let outcome = match fields.required("commitOrRollback")? {
        sys_flag::TRANSACTION_COMMIT => Outcome::Commit,
        sys_flag::TRANSACTION_ROLLBACK => Outcome::Rollback,
        // The producer does not know yet.
        0 => return Ok(Command::success()),
        other => return Err(Refusal::invalid(format_args!("commitOrRollback is {other}, not 0, 8 or 12"))),
    };
    let term = node.term()?;
    let stored = query::quoted_message(&node, offset, &permit).await?;
    let half = stored.record();
    if half.topic != HALF_TOPIC {
        return Err(Refusal::failed(format_args!("the message at log offset {offset} is not a half message")));
    }
    if u64::try_from(at) != Ok(half.placement.queue_offset.0) {
        return Err(Refusal::failed(format_args!(
            "tranStateTableOffset {at} does not go with commitLogOffset {offset}"
        )));
    }
    if property::text(half.properties, property::PRODUCER_GROUP) != Some(group) {
        return Err(Refusal::failed(format_args!("the transaction does not belong to producer group {group:.300?}")));
    }
    if let Some(end) = term.transactions.end(&term, &half, outcome)? {
        node.stats.meters.lock().counts.note_transaction(&half, outcome);
        term.committed(end).await?;
    }
    Ok(Command::success())
}

pub async fn resume(Context { node, .. }: Context, request: Command, permit: Permit) -> Answer {
    let (term, offset) = (node.term()?, query::offset_in_id(&request)?);
    let stored = query::quoted_message(&node, offset, &permit).await?;
    let abandoned = stored.record();
    let Some((topic, queue_id)) =
        held::destination(abandoned.properties).filter(|_| abandoned.topic == ABANDONED_TOPIC)
    else {
        return Err(Refusal::failed(format_args!("only a message of {ABANDONED_TOPIC} can be checked again")));
    };
    let message = NewMessage { topic, queue_id, store_host: node.store_host, ..abandoned.as_new() };
    let detour = Detour::half(&message, &node.live().config)?;
    term.committed(term.append_message(detour.applied_to(&message))?).await?;
    Ok(Command::success())
}
