//! What pop consumers have taken and may not have acknowledged. Apache has moved their groups' offsets past it.

use std::collections::BTreeMap;

use gantry_protocol::record::Record;
use gantry_protocol::{QueueOffset, property};
use serde::Deserialize;

/// With the cluster's name, the topic in which each pop is noted.
pub const NOTES_PREFIX: &str = "rmq_sys_REVIVE_LOG_";
/// Unlike other groups' offsets, its own are those of the last notes that it has dealt with.
pub const REVIVER_GROUP: &str = "CID_RMQ_SYS_REVIVE_GROUP";
const POP_TAG: &str = "ck";

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "t")]
    topic: String,
    #[serde(rename = "c")]
    group: String,
    #[serde(rename = "q")]
    queue_id: u32,
    #[serde(rename = "so")]
    first: QueueOffset,
}

/// The first such message, by topic, group and queue id.
#[derive(Default)]
pub struct Pops(pub BTreeMap<(String, String, u32), QueueOffset>);

impl Pops {
    pub fn see_note(&mut self, note: &Record<'_>) {
        if property::text(note.properties, property::TAGS) == Some(POP_TAG)
            && let Ok(Note { topic, group, queue_id, first }) = serde_json::from_slice(note.body)
        {
            self.hold((topic, group, queue_id), first);
        }
    }

    pub fn hold(&mut self, place: (String, String, u32), offset: QueueOffset) {
        let earliest = self.0.entry(place).or_insert(offset);
        *earliest = offset.min(*earliest);
    }
}
