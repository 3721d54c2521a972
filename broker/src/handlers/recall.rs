//! Recalling a timer before it is due. The recall is a timer too, due at the same time, and both then vanish.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use gantry_protocol::code::response;
use gantry_protocol::name::RETRY_PREFIX;
use gantry_protocol::record::NewMessage;
use gantry_protocol::{Command, property};

use super::Context;
use crate::config::BrokerConfig;
use crate::held::{self, Detour};
use crate::node::now_ms;
use crate::refusal::{Answer, Refusal};

/// The handle for a timer with these properties. Java reads the broker's name from it.
pub fn handle_for(properties: &[u8], config: &BrokerConfig) -> Option<String> {
    let [topic, due_ms, key] = [property::REAL_TOPIC, property::TIMER_DUE_MS, property::UNIQUE_KEY]
        .map(|name| property::text(properties, name));
    let topic = topic.filter(|topic| !topic.starts_with(RETRY_PREFIX))?;
    Some(URL_SAFE.encode(format!("v1 {topic} {} {} {}", config.broker_name, due_ms?, key?)))
}

/// The replica set that has given out a handle.
pub fn set_in(handle: &str) -> Option<String> {
    Some(String::from_utf8(URL_SAFE.decode(handle).ok()?).ok()?.split(' ').nth(2)?.to_owned())
}

pub async fn recall(Context { node, session }: Context, request: Command) -> Answer {
    let (topic, handle): (&str, &str) = (request.fields.required("topic")?, request.fields.required("recallHandle")?);
    let (term, live, now_ms) = (node.term()?, node.live(), now_ms());
    if !live.config.allow_recall {
        return Err(Refusal::denied("this broker recalls no messages (recallMessageEnable)"));
    }
    if !node.store().machine().topics.contains_key(topic) {
        return Err(Refusal::no_topic(topic));
    }
    let is_ours = |name: &str| name == live.config.broker_name || node.store().machine().adopted.has_come_from(name);
    let (due_ms, key) = read_handle(handle, topic, &live.config, is_ours, now_ms)
        .map_err(|cause| Refusal::new(response::ILLEGAL_OPERATION, cause))?;
    let properties = property::edited(&[], &[(property::TIMER_RECALLS, Some(&format!("{topic}+{key}")))]);
    let recall = NewMessage {
        born_ms: now_ms,
        born_host: session.born_host(),
        store_host: node.store_host,
        properties: &properties,
        ..NewMessage::new(topic, &[])
    };
    let detour = Detour::until(&recall, due_ms, now_ms);
    held::check_size(detour.properties.len())?;
    term.committed(term.append_message(detour.applied_to(&recall))?).await?;
    Ok(Command::success().with_field("msgId", key).with_field(property::REGION, &live.config.region))
}

/// The timer's due time and unique key.
fn read_handle(
    handle: &str,
    topic: &str,
    config: &BrokerConfig,
    is_ours: impl Fn(&str) -> bool,
    now_ms: i64,
) -> Result<(i64, String), &'static str> {
    const MALFORMED: &str = "this is not a recall handle";
    let text = URL_SAFE.decode(handle).ok().and_then(|bytes| String::from_utf8(bytes).ok()).ok_or(MALFORMED)?;
    let ["v1", its_topic, its_broker, due_ms, key] = text.splitn(5, ' ').collect::<Vec<_>>()[..] else {
        return Err(MALFORMED);
    };
    match due_ms.parse::<i64>().map_err(|_| MALFORMED)? {
        _ if key.contains(char::is_control) => Err(MALFORMED),
        _ if its_topic != topic => Err("the handle is for another topic"),
        _ if !is_ours(its_broker) => Err("the handle is for another broker"),
        due_ms if due_ms <= now_ms => Err("the message is due already"),
        due_ms if due_ms - now_ms > config.timer_max_delay.as_millis() as i64 => {
            Err("the handle's time is beyond timerMaxDelaySec")
        }
        due_ms => Ok((due_ms, key.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_works_for_its_own_topic_until_its_time() {
        let config = BrokerConfig::default();
        let handle = handle_for(b"REAL_TOPIC\x01t\x02TIMER_OUT_MS\x01500\x02UNIQ_KEY\x01AB", &config).unwrap();
        assert_eq!(read_handle(&handle, "t", &config, |name| name == config.broker_name, 499), Ok((500, "AB".into())));
        assert_eq!(
            read_handle(&handle, "t", &config, |name| name == config.broker_name, 500),
            Err("the message is due already")
        );
        assert_eq!(
            read_handle(&handle, "u", &config, |name| name == config.broker_name, 0),
            Err("the handle is for another topic")
        );
        assert!(read_handle(&handle[..8], "t", &config, |name| name == config.broker_name, 0).is_err());
    }
}
