//! A place in every queue of a topic, as a person names it.

use std::ops::Range;

use anyhow::Result;
use gantry_protocol::QueueOffset;
use gantry_protocol::code::request;
use k8s_openapi::jiff::{Span, SpanRelativeTo, Timestamp};

use crate::output::units::now_ms;
use crate::reach::{Server, about};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Earliest,
    Latest,
    /// Milliseconds since 1970.
    At(i64),
}

impl Moment {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_at(text, now_ms()).ok_or_else(|| {
            "use earliest, latest, an age such as 90m or 2d, or a time with its zone: 2026-03-01T14:00:00Z".to_owned()
        })
    }

    fn parse_at(text: &str, now_ms: i64) -> Option<Self> {
        let ms = match (text, text.parse::<Timestamp>()) {
            ("earliest", _) => return Some(Self::Earliest),
            ("latest" | "now", _) => return Some(Self::Latest),
            (_, Ok(time)) => time.as_millisecond(),
            _ => {
                let age = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
                now_ms.saturating_sub(age.abs().as_millis().try_into().ok()?)
            }
        };
        // To a broker, a negative time is the end.
        Some(Self::At(ms.max(0)))
    }

    /// The first message from then on, in a queue that holds `held`.
    pub async fn offset(
        self,
        server: &Server,
        topic: &str,
        queue: u32,
        held: Range<QueueOffset>,
    ) -> Result<QueueOffset> {
        let ms = match self {
            Self::Earliest => return Ok(held.start),
            Self::Latest => return Ok(held.end),
            Self::At(ms) => ms,
        };
        let search = about(request::SEARCH_OFFSET_BY_TIMESTAMP, topic).with_field("queueId", queue);
        let found = server.call_ok(search.with_field("timestamp", ms)).await?;
        Ok(QueueOffset(server.field(&found, "offset")?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_counts_back_and_a_time_needs_its_zone() {
        let at = |text| Moment::parse_at(text, 200_000_000);
        assert_eq!(at("90m"), Some(Moment::At(194_600_000)));
        assert_eq!(at("2d"), Some(Moment::At(27_200_000)));
        assert_eq!(at("9d"), Some(Moment::At(0)));
        assert_eq!(at("1970-01-01T01:00:01+01:00"), Some(Moment::At(1000)));
        assert_eq!([at("2026-03-01T14:00:00"), at("15"), at("")], [None; 3]);
    }
}
