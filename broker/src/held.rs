//! Messages that the broker holds back: where they wait, and what their properties ask for. Nothing here does I/O.
//!
//! A held message is an ordinary record in a topic that no client can read. It names its real queue in two properties.

use gantry_protocol::property::{self, edited};
use gantry_protocol::record::{MAX_PROPERTIES_BYTES, NewMessage, sys_flag};

use crate::config::BrokerConfig;
use crate::refusal::Refusal;
use crate::timers::Lane;

pub const LEVEL_TOPIC: &str = "SCHEDULE_TOPIC_XXXX";
pub const TIMER_TOPIC: &str = "rmq_sys_wheel_timer";
pub const HALF_TOPIC: &str = "RMQ_SYS_TRANS_HALF_TOPIC";
/// Room for the count of checks that a half message gets later.
const CHECKS_PROPERTY_BYTES: usize = 40;

pub fn is_held(topic: &str) -> bool {
    matches!(topic, LEVEL_TOPIC | TIMER_TOPIC | HALF_TOPIC)
}

/// The topic and queue id that a held message is going to.
pub fn destination(properties: &[u8]) -> Option<(&str, u32)> {
    property::text(properties, property::REAL_TOPIC).zip(property::number(properties, property::REAL_QUEUE_ID))
}

/// The properties of a send that ask more of the broker than to store it.
#[derive(Default)]
pub struct Wishes<'a> {
    level: Option<&'a [u8]>,
    /// Seconds from now, milliseconds from now, and a time. The first that is given counts.
    timer: [Option<&'a [u8]>; 3],
    /// It has been through a timer already, and is being sent on.
    has_fired: bool,
    recalls: bool,
    transactional: bool,
    pub reply_to: Option<&'a str>,
}

impl<'a> Wishes<'a> {
    pub fn of(properties: &'a [u8]) -> Self {
        let mut wishes = Self::default();
        // Every send passes here, and the usual names begin with none of these letters.
        let may_matter = |(name, value): &(&[u8], &[u8])| matches!(name, [b'D' | b'R' | b'T', ..]) && !value.is_empty();
        for (name, value) in property::properties(properties).filter(may_matter) {
            match str::from_utf8(name).unwrap_or_default() {
                property::DELAY_LEVEL => wishes.level = Some(value),
                property::TIMER_DELAY_SEC => wishes.timer[0] = Some(value),
                property::TIMER_DELAY_MS => wishes.timer[1] = Some(value),
                property::TIMER_DELIVER_MS => wishes.timer[2] = Some(value),
                property::TIMER_DUE_MS => wishes.has_fired = true,
                property::TIMER_RECALLS => wishes.recalls = true,
                property::TRANSACTIONAL => wishes.transactional = value.eq_ignore_ascii_case(b"true"),
                property::REPLY_TO => wishes.reply_to = str::from_utf8(value).ok(),
                _ => {}
            }
        }
        wishes
    }

    /// Where the message has to wait, if it has to.
    pub fn detour(
        &self,
        message: &NewMessage<'_>,
        config: &BrokerConfig,
        now_ms: i64,
    ) -> Result<Option<Detour>, Refusal> {
        let level = self.level.map(|text| number(property::DELAY_LEVEL, text)).transpose()?.filter(|&level| level > 0);
        // Old clients leave the mark on a committed message that they send back.
        let is_retry = message.reconsume_times > 0 && level.is_some();
        let stage = message.sys_flag & sys_flag::TRANSACTION_MASK;
        if stage == sys_flag::TRANSACTION_ROLLBACK {
            return Err(Refusal::illegal("sysFlag marks the message as rolled back"));
        }
        let due_ms = if level.is_some() { None } else { self.due_ms(config, now_ms)? };
        if (self.transactional || stage == sys_flag::TRANSACTION_PREPARED) && !is_retry {
            if level.or(due_ms).is_some() {
                return Err(Refusal::illegal("a transactional message cannot be delayed"));
            }
            return Detour::half(message, config).map(Some);
        }
        Ok(match level {
            Some(level) => Some(Detour::by_level(message, level, config, now_ms)),
            None => due_ms.map(|due_ms| Detour::until(message, due_ms, now_ms)),
        })
    }

    fn due_ms(&self, config: &BrokerConfig, now_ms: i64) -> Result<Option<i64>, Refusal> {
        let due_ms = match self.timer {
            _ if self.has_fired => return Ok(None),
            [Some(text), ..] => now_ms.saturating_add(number(property::TIMER_DELAY_SEC, text)?.saturating_mul(1000)),
            [_, Some(text), _] => now_ms.saturating_add(number(property::TIMER_DELAY_MS, text)?),
            [.., Some(text)] => number(property::TIMER_DELIVER_MS, text)?,
            [None, None, None] => return Ok(None),
        };
        let (delay_ms, most) = (due_ms.saturating_sub(now_ms), config.timer_max_delay);
        if delay_ms > most.as_millis() as i64 {
            let (asked, most) = (delay_ms / 1000, most.as_secs());
            return Err(Refusal::illegal(format_args!("the timer is due in {asked} s; timerMaxDelaySec is {most}")));
        }
        if delay_ms <= 0 && self.recalls {
            return Err(Refusal::illegal("the timer to recall is due already"));
        }
        Ok((delay_ms > 0).then_some(due_ms))
    }
}

fn number(name: &str, text: &[u8]) -> Result<i64, Refusal> {
    let text = String::from_utf8_lossy(text);
    text.parse().map_err(|_| Refusal::illegal(format_args!("the property {name} is {text:.40?}, not a whole number")))
}

/// Another queue for a message, and the properties that it has there.
#[derive(Debug)]
pub struct Detour {
    pub topic: String,
    pub queue_id: u32,
    pub properties: Vec<u8>,
}

impl Detour {
    /// A level above the highest counts as the highest.
    pub fn by_level(message: &NewMessage<'_>, level: i64, config: &BrokerConfig, now_ms: i64) -> Self {
        let level = usize::try_from(level).unwrap_or(1).clamp(1, config.delay_levels.len());
        let due_ms = now_ms + config.delay_levels[level - 1].as_millis() as i64;
        let (level_text, due_text) = (level.to_string(), due_ms.to_string());
        let edits = [
            (property::DELAY_LEVEL, Some(&level_text[..])),
            (property::TIMER_DUE_MS, Some(&due_text[..])),
            (property::TIMER_DELAY_SEC, None),
            (property::TIMER_DELAY_MS, None),
            (property::TIMER_DELIVER_MS, None),
            (property::TIMER_RECALLS, None),
        ];
        Self::held(message, Lane::Level(level as u32 - 1).queue(), &edits)
    }

    pub fn until(message: &NewMessage<'_>, due_ms: i64, now_ms: i64) -> Self {
        let lane = Lane::for_delay(due_ms.saturating_sub(now_ms));
        Self::held(message, lane.queue(), &[(property::TIMER_DUE_MS, Some(&due_ms.to_string()))])
    }

    pub fn half(message: &NewMessage<'_>, config: &BrokerConfig) -> Result<Self, Refusal> {
        if config.reject_transactions {
            let remark = "this broker takes no transactional messages (rejectTransactionMessage)";
            return Err(Refusal::denied(remark));
        }
        if property::text(message.properties, property::PRODUCER_GROUP).is_none() {
            return Err(Refusal::illegal("a transactional message needs the property PGROUP, its producer group"));
        }
        let id = property::text(message.properties, property::UNIQUE_KEY);
        let detour = Self::held(
            message,
            (HALF_TOPIC, 0),
            &[(property::TRANSACTION_ID, id), (property::TRANSACTION_CHECKS, None)],
        );
        check_size(detour.applied_to(message).properties_len() + CHECKS_PROPERTY_BYTES)?;
        Ok(detour)
    }

    pub fn applied_to<'a>(&'a self, message: &NewMessage<'a>) -> NewMessage<'a> {
        NewMessage { topic: &self.topic, queue_id: self.queue_id, properties: &self.properties, ..*message }
    }

    fn held(message: &NewMessage<'_>, (topic, queue_id): (&str, u32), edits: &[(&str, Option<&str>)]) -> Self {
        let real_queue = message.queue_id.to_string();
        let real = [(property::REAL_TOPIC, Some(message.topic)), (property::REAL_QUEUE_ID, Some(&real_queue[..]))];
        Self { topic: topic.to_owned(), queue_id, properties: edited(message.properties, &[edits, &real].concat()) }
    }
}

pub fn check_size(properties_len: usize) -> Result<(), Refusal> {
    if properties_len <= MAX_PROPERTIES_BYTES {
        return Ok(());
    }
    Err(Refusal::illegal(format_args!(
        "with the broker's own, the properties have {properties_len} bytes; the limit is {MAX_PROPERTIES_BYTES}"
    )))
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddrV4;

    use gantry_protocol::code::response;

    use super::*;

    const NOW: i64 = 1_000_000;

    /// The topic, queue and due time for properties written as `name=value,...`.
    fn detour(properties: &str, reconsume_times: i32) -> Result<Option<(String, u32, Option<i64>)>, Refusal> {
        let (properties, host) = (properties.replace('=', "\x01").replace(',', "\x02"), SocketAddrV4::new(0.into(), 0));
        let message = NewMessage {
            topic: "t",
            queue_id: 3,
            flag: 0,
            sys_flag: 0,
            born_ms: 0,
            born_host: host,
            store_host: host,
            reconsume_times,
            body: b"",
            properties: properties.as_bytes(),
            added_properties: b"",
        };
        let detour = Wishes::of(message.properties).detour(&message, &BrokerConfig::default(), NOW)?;
        Ok(detour.map(|Detour { topic, queue_id, properties }| {
            assert_eq!(destination(&properties), Some(("t", 3)));
            (topic, queue_id, property::number(&properties, property::TIMER_DUE_MS))
        }))
    }

    #[test]
    fn a_level_beats_a_timer_and_is_capped() {
        assert_eq!(
            detour("DELAY=2,TIMER_DELAY_SEC=9,REAL_TOPIC=x", 0),
            Ok(Some((LEVEL_TOPIC.into(), 1, Some(NOW + 5000))))
        );
        assert_eq!(detour("DELAY=99", 0), Ok(Some((LEVEL_TOPIC.into(), 17, Some(NOW + 7_200_000)))));
    }

    #[test]
    fn what_is_due_or_has_fired_does_not_wait() {
        for properties in
            ["DELAY=0", "DELAY=-1", "TIMER_DELIVER_MS=5", "TIMER_DELAY_MS=0", "TIMER_DELAY_SEC=9,TIMER_OUT_MS=1"]
        {
            assert_eq!(detour(properties, 0), Ok(None), "{properties}");
        }
        assert_eq!(detour("TIMER_DELAY_MS=1", 0), Ok(Some((TIMER_TOPIC.into(), 0, Some(NOW + 1)))));
    }

    #[test]
    fn a_committed_message_that_is_sent_back_is_no_new_transaction() {
        assert_eq!(detour("TRAN_MSG=true,PGROUP=g", 0), Ok(Some((HALF_TOPIC.into(), 0, None))));
        assert_eq!(detour("TRAN_MSG=true,PGROUP=g,DELAY=1", 1).unwrap().unwrap().0, LEVEL_TOPIC);
    }

    #[test]
    fn a_wish_that_cannot_be_met_is_refused_with_its_cause() {
        for (properties, cause) in [
            ("DELAY=soon", "DELAY"),
            ("TIMER_DELAY_SEC=9223372036854775807", "timerMaxDelaySec"),
            ("TRAN_MSG=true", "PGROUP"),
            ("TRAN_MSG=true,PGROUP=g,DELAY=1", "cannot be delayed"),
        ] {
            let refusal = detour(properties, 0).unwrap_err();
            assert!(
                matches!(&refusal, Refusal::Error(response::MESSAGE_ILLEGAL, remark) if remark.contains(cause)),
                "{refusal:?}"
            );
        }
    }
}
