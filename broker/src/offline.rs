//! A broker's store without the broker: making one from the messages of another, and verifying one.

use std::path::Path;

use gantry_protocol::pop::ModeSetting;
use gantry_protocol::record::{NewMessage, Record};
use gantry_protocol::{Epoch, QueueOffset, RunId};
use gantry_store::{Inspection, Stamp, Store, StoreError, StoreOptions, Verdict};

pub use crate::catalog::files::{ImportError, import_what_fits, read as read_table};
use crate::catalog::{Catalog, Change, Group};
pub use crate::catalog::{Import, Offsets};
use crate::config::BrokerConfig;
pub use crate::held::{HALF_TOPIC, LEVEL_TOPIC, TIMER_TOPIC, destination};
use crate::node::now_ms;
use crate::timers;
pub use crate::timers::Lane;
pub use crate::transactions::ABANDONED_TOPIC;

/// While a store has a file of this name, no broker starts on it.
pub const UNFINISHED: &str = "importing";
/// The first broker on the store leads the next, whether it is elected or has a fixed role.
const EPOCH: Epoch = Epoch(1);

/// `visit` gets each message that a queue holds.
pub fn verify(dir: &Path, visit: impl FnMut(&Record<'_>)) -> Result<Verdict, StoreError> {
    Inspection::of(dir)?.verify::<Catalog>(visit)
}

/// A store that is being filled. Each call commits what it writes.
pub struct NewStore {
    store: Store<Catalog>,
    /// They come last, or one that starts from the last offset would take every queue for younger than itself.
    groups: Vec<Group>,
}

impl NewStore {
    /// The offsets in `import` would move its queues' starts, so give them to [`Self::finish`] instead.
    pub fn create(dir: &Path, mut import: Import) -> Result<Self, StoreError> {
        let options = StoreOptions { segment_bytes: BrokerConfig::default().segment_size, reserved_bytes: None };
        let new = Self { store: Store::open(dir, options)?, groups: std::mem::take(&mut import.groups) };
        new.store.begin_epoch(EPOCH, RunId(fastrand::u64(..)))?;
        new.change(Change::Initialise(import))?;
        Ok(new)
    }

    /// Call it before the queue's first message.
    pub fn start_queue(&self, topic: &str, queue_id: u32, first: QueueOffset) -> Result<(), StoreError> {
        self.change(Change::StartQueue { topic: topic.to_owned(), queue_id, first })
    }

    /// Each gets the next offset of its queue, and keeps its store time.
    pub fn append(&self, records: &[Record<'_>]) -> Result<(), StoreError> {
        let mark = &|message: &NewMessage<'_>| timers::mark(message).unwrap_or_default();
        let stamp = Stamp { now_ms: now_ms(), mark, placements: &mut Vec::new() };
        self.store.commit(self.store.append_copies(EPOCH, records, stamp)?);
        if self.store.wants_flush() { self.store.flush_queues() } else { Ok(()) }
    }

    /// Makes everything durable, with a key index, so that a broker has nothing to catch up on.
    pub fn finish(self, offsets: Offsets, modes: &[ModeSetting]) -> Result<(), StoreError> {
        let created_at = self.store.extent().end;
        let groups = self.groups.iter().map(|group| Group { created_at, ..group.clone() }).collect();
        self.change(Change::Create { topics: Vec::new(), groups })?;
        self.change(Change::Offsets(offsets))?;
        for ModeSetting { topic, consumer_group: group, mode } in modes.iter().cloned() {
            self.change(Change::Mode { group, topic, mode: Some(mode) })?;
        }
        self.store.snapshot()?;
        while self.store.index_keys()? {}
        Ok(())
    }

    fn change(&self, change: Change) -> Result<(), StoreError> {
        self.store.commit(self.store.append_change(EPOCH, change)?);
        Ok(())
    }
}
