//! A message's properties: their encoding, and the names that mean something to a broker.

pub const TAGS: &str = "TAGS";
/// Separated by spaces.
pub const KEYS: &str = "KEYS";
/// The id that the producer gave the message.
pub const UNIQUE_KEY: &str = "UNIQ_KEY";
pub const CLUSTER: &str = "CLUSTER";
pub const REGION: &str = "MSG_REGION";
pub const TRACE_ON: &str = "TRACE_ON";

/// Where a message that the broker holds back is going.
pub const REAL_TOPIC: &str = "REAL_TOPIC";
pub const REAL_QUEUE_ID: &str = "REAL_QID";

pub const DELAY_LEVEL: &str = "DELAY";
pub const TIMER_DELAY_SEC: &str = "TIMER_DELAY_SEC";
pub const TIMER_DELAY_MS: &str = "TIMER_DELAY_MS";
pub const TIMER_DELIVER_MS: &str = "TIMER_DELIVER_MS";
/// When the broker has decided that a timer is due.
pub const TIMER_DUE_MS: &str = "TIMER_OUT_MS";
/// Makes a timer the recall of the one with this unique key.
pub const TIMER_RECALLS: &str = "TIMER_DEL_UNIQKEY";

/// The topic that a retried message was first sent to.
pub const RETRY_TOPIC: &str = "RETRY_TOPIC";
pub const ORIGIN_MESSAGE_ID: &str = "ORIGIN_MESSAGE_ID";

pub const TRANSACTIONAL: &str = "TRAN_MSG";
pub const PRODUCER_GROUP: &str = "PGROUP";
pub const TRANSACTION_ID: &str = "__transactionId__";
pub const TRANSACTION_CHECKS: &str = "TRANSACTION_CHECK_TIMES";
pub const CHECK_IMMUNITY_SEC: &str = "CHECK_IMMUNITY_TIME_IN_SECONDS";

/// The client id of a requester.
pub const REPLY_TO: &str = "REPLY_TO_CLIENT";
pub const REPLY_PUSHED_MS: &str = "PUSH_REPLY_TIME";

const NAME_END: u8 = 1;
pub(crate) const VALUE_END: u8 = 2;

/// The name and value of each property. The last separator may be missing.
#[inline]
pub fn properties(encoded: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = encoded;
    std::iter::from_fn(move || {
        loop {
            // Names are short, and values can be long.
            let name_end = rest.iter().position(|&byte| byte == NAME_END || byte == VALUE_END)?;
            let (name, separator, after) = (&rest[..name_end], rest[name_end], &rest[name_end + 1..]);
            rest = after;
            if separator == NAME_END {
                let value_end = memchr::memchr(VALUE_END, after).unwrap_or(after.len());
                rest = after.get(value_end + 1..).unwrap_or_default();
                return Some((name, &after[..value_end]));
            }
        }
    })
}

#[inline]
pub fn property<'a>(encoded: &'a [u8], name: &str) -> Option<&'a [u8]> {
    properties(encoded).find(|(found, _)| *found == name.as_bytes()).map(|(_, value)| value)
}

/// As in Java, a property with an empty value does not exist.
pub fn text<'a>(encoded: &'a [u8], name: &str) -> Option<&'a str> {
    str::from_utf8(property(encoded, name)?).ok().filter(|text| !text.is_empty())
}

pub fn number<T: std::str::FromStr>(encoded: &[u8], name: &str) -> Option<T> {
    text(encoded, name)?.parse().ok()
}

pub fn encode_property(name: &str, value: &str) -> Vec<u8> {
    edited(&[], &[(name, Some(value))])
}

/// A copy in which each of these names has the given value, or is gone.
pub fn edited(encoded: &[u8], edits: &[(&str, Option<&str>)]) -> Vec<u8> {
    let kept = properties(encoded).filter(|(name, _)| edits.iter().all(|(edited, _)| edited.as_bytes() != *name));
    let added = edits.iter().filter_map(|&(name, value)| Some((name.as_bytes(), value?.as_bytes())));
    let mut out = Vec::with_capacity(encoded.len() + 64);
    for (name, value) in kept.chain(added) {
        for part in [name, &[NAME_END], value, &[VALUE_END]] {
            out.extend_from_slice(part);
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_property_is_found_by_its_whole_name() {
        let encoded = b"XTAGS\x01no\x02junk\x02\x02TAGS\x01yes";
        assert_eq!(property(encoded, "TAGS"), Some(&b"yes"[..]));
        assert_eq!(property(encoded, "junk"), None);
    }

    #[test]
    fn an_edit_replaces_every_copy_of_a_name_and_leaves_the_others() {
        let edits = [("a", Some("new")), ("b", None)];
        assert_eq!(edited(b"a\x011\x02b\x012\x02c\x013\x02a\x014", &edits), b"c\x013\x02a\x01new\x02");
    }
}
