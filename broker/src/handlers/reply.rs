//! Request-reply: a consumer's reply is pushed to the producer that waits for it.

use gantry_protocol::code::{request as code, response};
use gantry_protocol::record::NewMessage;
use gantry_protocol::{Command, SendHeader, property};

use super::{Context, admission, topics};
use crate::held;
use crate::node::{Node, now_ms};
use crate::refusal::{Answer, Refusal};
use crate::term::Term;

pub async fn reply(context: Context, request: Command) -> Answer {
    let (node, header) = (&*context.node, SendHeader::parse(request.code, &request.fields)?);
    let (term, live) = (node.term()?, node.live());
    admission::check_body(&live, &request.body)?;
    let topic =
        live.topic(&node.store().machine(), header.topic).cloned().ok_or_else(|| Refusal::no_topic(header.topic))?;
    let queue_id = admission::choose_queue(&topic, header.queue_id)?;
    let message = admission::new_message(&context, &live, &header, queue_id, &request.body);
    held::check_size(message.properties_len())?;
    let requester = property::text(message.properties, property::REPLY_TO);
    let requester = requester.ok_or_else(|| Refusal::failed("a reply needs the property REPLY_TO_CLIENT"))?;
    let session = node
        .session_of(requester)
        .ok_or_else(|| Refusal::failed(format_args!("the requester {requester:.300?} is not connected")))?;

    let pushed = node.call(&session, push(&header, &message).with_body(request.body.clone())).await?;
    if pushed.code != response::SUCCESS {
        return Err(Refusal::failed(format_args!(
            "the requester has refused the reply: {:.300?}",
            pushed.remark.unwrap_or_default()
        )));
    }
    // The requester has it, so this cannot fail the request any more.
    if live.config.store_replies
        && let Err(refusal) = keep(node, &term, topic, message).await
    {
        tracing::debug!(?refusal, "a reply was delivered but not stored");
    }
    Ok(Command::success()
        .with_field("msgId", 0)
        .with_field("queueId", queue_id)
        .with_field("queueOffset", 0)
        .with_field(property::REGION, &live.config.region)
        .with_field(property::TRACE_ON, live.config.trace_on))
}

fn push(header: &SendHeader<'_>, message: &NewMessage<'_>) -> Command {
    let now_ms = now_ms().to_string();
    let properties = property::edited(message.properties, &[(property::REPLY_PUSHED_MS, Some(&now_ms))]);
    Command::request(code::PUSH_REPLY_MESSAGE_TO_CLIENT)
        .with_field("producerGroup", header.producer_group)
        .with_field("topic", header.topic)
        .with_field("defaultTopic", header.default_topic)
        .with_field("defaultTopicQueueNums", header.default_topic_queue_nums)
        .with_field("queueId", message.queue_id)
        .with_field("sysFlag", header.sys_flag)
        .with_field("bornTimestamp", header.born_timestamp)
        .with_field("flag", header.flag)
        .with_field("properties", String::from_utf8_lossy(&properties))
        .with_field("reconsumeTimes", header.reconsume_times)
        .with_field("unitMode", header.unit_mode)
        .with_field("bornHost", message.born_host)
        .with_field("storeHost", message.store_host)
        .with_field("storeTimestamp", now_ms)
}

async fn keep(
    node: &Node,
    term: &Term,
    topic: gantry_protocol::body::TopicConfig,
    reply: NewMessage<'_>,
) -> Result<(), Refusal> {
    crate::topics::validate_name(reply.topic).map_err(Refusal::invalid)?;
    if !node.store().machine().topics.contains_key(reply.topic) {
        topics::create(node, topic).await?;
    }
    term.append_message(reply)?;
    node.stats.meters.lock().note_sends(&[reply], &[reply], now_ms());
    Ok(())
}
