//! The messages that one push consumer is working on. They are kept invisible until it says how that has ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Beyond this many, the consumer is given no more. An SDK caches 1,024 unless told otherwise.
const MAX_MESSAGES: usize = 32_768;
/// As in Apache's proxy. A listener that hangs must not keep its message from the others for ever.
const LONGEST: Duration = Duration::from_hours(3);

/// Where the messages of one receive came from.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    pub group: String,
    pub topic: String,
}

struct Lease {
    source: Arc<Source>,
    received: Instant,
    renewed: Instant,
}

/// By receipt handle.
#[derive(Default)]
pub struct Renewals(HashMap<String, Lease>);

impl Renewals {
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_MESSAGES
    }

    pub fn begin(&mut self, source: Source, handles: impl IntoIterator<Item = String>, now: Instant) {
        let source = Arc::new(source);
        let lease = || Lease { source: source.clone(), received: now, renewed: now };
        self.0.extend(handles.into_iter().map(|handle| (handle, lease())));
    }

    pub fn end(&mut self, handle: &str) {
        self.0.remove(handle);
    }

    pub fn has(&self, handle: &str) -> bool {
        self.0.contains_key(handle)
    }

    pub fn note_renewed(&mut self, handle: &str, now: Instant) {
        if let Some(lease) = self.0.get_mut(handle) {
            lease.renewed = now;
        }
    }

    /// Those that were last renewed at least `age` ago.
    pub fn due(&mut self, age: Duration, now: Instant) -> Vec<(String, Arc<Source>)> {
        self.0.retain(|_, lease| now < lease.received + LONGEST);
        let due = self.0.iter().filter(|(_, lease)| now >= lease.renewed + age);
        due.map(|(handle, lease)| (handle.clone(), lease.source.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_due_until_it_is_renewed_ended_or_held_for_hours() {
        let (mut renewals, start, age) = (Renewals::default(), Instant::now(), Duration::from_secs(30));
        renewals.begin(Source { group: "g".into(), topic: "t".into() }, ["a", "b", "c"].map(String::from), start);
        assert!(renewals.due(age, start + age / 2).is_empty());
        renewals.end("a");
        renewals.note_renewed("b", start + age);
        assert_eq!(Vec::from_iter(renewals.due(age, start + age).into_iter().map(|(handle, _)| handle)), ["c"]);
        assert_eq!(renewals.due(age, start + 2 * age).len(), 2);
        assert!(renewals.due(age, start + LONGEST).is_empty() && !renewals.has("b"));
    }
}
