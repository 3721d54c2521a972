//! Bloom bitmaps: the master tries a topic's SQL filters on each message as it is stored, so that a pull can pass over
//! most messages without reading them.
//!
//! A message's [`Mark`] has three bits set for each filter that it matches, and says which filters were known then.

use std::collections::HashMap;
use std::sync::Arc;

use gantry_protocol::record::NewMessage;
use gantry_selector::Selector;
use gantry_store::Mark;

use super::filter::selects;
use crate::catalog::Catalog;

/// What one filter looks for in a mark.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    bits: u64,
    since_generation: u32,
}

impl Probe {
    pub fn new(expression: &str, since_generation: u32) -> Self {
        Self { bits: bits(expression), since_generation }
    }

    pub fn may_match(self, mark: Mark) -> bool {
        mark.narrow < self.since_generation || mark.wide & self.bits == self.bits
    }
}

pub fn positions(expression: &str) -> [u32; 3] {
    let hash = crc32fast::hash(expression.as_bytes());
    [hash % 64, (hash >> 8) % 64, (hash >> 16) % 64]
}

fn bits(expression: &str) -> u64 {
    positions(expression).into_iter().fold(0, |bits, position| bits | 1 << position)
}

#[derive(Default)]
pub struct Marker {
    generation: u32,
    /// By topic and expression.
    filters: HashMap<String, HashMap<String, (Arc<Selector>, u64)>>,
}

impl Marker {
    /// What `before` has parsed is not parsed again.
    pub fn new(catalog: &Catalog, before: Option<&Self>) -> Self {
        let mut marker = Self { generation: catalog.filter_generation, filters: HashMap::new() };
        for (topic, groups) in &catalog.filters {
            for expression in groups.values().map(|filter| &filter.expression) {
                let known = before.and_then(|before| before.filters.get(topic)?.get(expression).cloned());
                let parsed = known.or_else(|| Some((Arc::new(Selector::parse(expression).ok()?), bits(expression))));
                marker
                    .filters
                    .entry(topic.clone())
                    .or_default()
                    .extend(parsed.map(|parsed| (expression.clone(), parsed)));
            }
        }
        marker
    }

    pub fn mark(&self, message: &NewMessage<'_>) -> Mark {
        let Some(filters) = self.filters.get(message.topic) else { return Mark::default() };
        let matching =
            filters.values().filter(|(selector, _)| selects(selector, &[message.properties, message.added_properties]));
        Mark { wide: matching.fold(0, |all, (_, bits)| all | bits), narrow: self.generation }
    }
}

#[cfg(test)]
mod tests {
    use gantry_protocol::property::encode_property;

    use super::*;

    fn mark(marker: &Marker, colour: &str) -> Mark {
        marker.mark(&NewMessage { properties: &encode_property("colour", colour), ..NewMessage::new("t", b"") })
    }

    #[test]
    fn a_bitmap_rules_a_message_out_only_for_a_filter_that_it_was_made_with() {
        let (red, blue, mut catalog) = ("colour = 'red'", "colour = 'blue'", Catalog::default());
        catalog.set_filter("t", "reds", Some(red));
        let early = Marker::new(&catalog, None);
        catalog.set_filter("t", "blues", Some(blue));
        let late = Marker::new(&catalog, Some(&early));
        let marks = [mark(&Marker::default(), "green"), mark(&early, "green"), mark(&late, "red"), mark(&late, "blue")];
        let passes =
            |group, expression| marks.map(|mark| catalog.probe("t", group, expression).unwrap().may_match(mark));
        assert_eq!(passes("reds", red), [true, false, true, false]);
        assert_eq!(passes("blues", blue), [true, true, false, true]);
        assert!(catalog.probe("t", "reds", blue).is_none());
    }
}
