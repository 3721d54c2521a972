//! The SQL filters that groups have subscribed with. They stay while their group is away, so that its backlog is marked.

use serde::{Deserialize, Serialize};

use super::{Catalog, slot};
use crate::consumers::bitmap::Probe;

/// Each is tried on every message. Further groups do without bitmaps.
const MAX_FILTERS_OF_TOPIC: usize = 128;
const MAX_EXPRESSION_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SqlFilter {
    pub expression: String,
    /// The catalog's `filter_generation` that first had it.
    pub generation: u32,
}

impl Catalog {
    pub fn probe(&self, topic: &str, group: &str, expression: &str) -> Option<Probe> {
        let filter = self.filters.get(topic)?.get(group).filter(|filter| filter.expression == expression)?;
        Some(Probe::new(expression, filter.generation))
    }

    /// Returns whether that changed anything.
    pub fn set_filter(&mut self, topic: &str, group: &str, expression: Option<&str>) -> bool {
        let expression = expression.filter(|expression| expression.len() <= MAX_EXPRESSION_BYTES);
        let known = self.filters.get(topic).and_then(|groups| groups.get(group));
        if known.map(|filter| filter.expression.as_str()) == expression {
            return false;
        }
        let groups = slot(&mut self.filters, topic);
        let mut changed = groups.remove(group).is_some();
        if let Some((expression, generation)) = expression.zip(self.filter_generation.checked_add(1))
            && groups.len() < MAX_FILTERS_OF_TOPIC
        {
            groups.insert(group.to_owned(), SqlFilter { expression: expression.to_owned(), generation });
            (self.filter_generation, changed) = (generation, true);
        }
        if groups.is_empty() {
            self.filters.remove(topic);
        }
        changed
    }
}
