//! The store, and the means to wait for what a commit brings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gantry_daemon::metrics::Histogram;
use gantry_protocol::{KvConfig, LogOffset};
use gantry_store::{Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::futures::OwnedNotified;
use tokio::sync::{Notify, watch};

use crate::catalog::{Catalog, Effect};
use crate::config::BrokerConfig;
use crate::held::{LEVEL_TOPIC, TIMER_TOPIC};
use crate::live::Live;

/// In place of a queue id, for those who wait for any queue of a topic.
pub const ANY_QUEUE: u32 = u32::MAX;

type Waiting = HashMap<String, HashMap<u32, Arc<Notify>>>;

pub struct Journal {
    store: Store<Catalog>,
    /// By topic and queue id. An entry goes when its queue gets a message.
    waiting_pulls: Mutex<Waiting>,
    topics_changed: watch::Sender<()>,
    kv: watch::Sender<Arc<KvConfig>>,
    flush_wanted: Notify,
    timer_arrival: Notify,
    /// Held while the config in effect is worked out, so that the latest wins.
    file_config: Mutex<BrokerConfig>,
    live: watch::Sender<Arc<Live>>,
    sync_seconds: Mutex<Histogram>,
}

impl Journal {
    pub fn new(store: Store<Catalog>, file_config: BrokerConfig) -> Self {
        let live = watch::Sender::new(Live::new(&file_config, &store.machine(), None));
        let kv = watch::Sender::new(store.machine().kv.clone());
        Self {
            store,
            waiting_pulls: Mutex::default(),
            topics_changed: watch::Sender::new(()),
            kv,
            flush_wanted: Notify::new(),
            timer_arrival: Notify::new(),
            file_config: Mutex::new(file_config),
            live,
            sync_seconds: Mutex::default(),
        }
    }

    pub fn store(&self) -> &Store<Catalog> {
        &self.store
    }

    /// Waits for the disk until the log is durable.
    pub fn sync(&self) -> Result<(), StoreError> {
        let began = Instant::now();
        self.store.sync()?;
        self.sync_seconds.lock().observe(began.elapsed().as_secs_f64(), 1);
        Ok(())
    }

    pub fn sync_seconds(&self) -> Histogram {
        self.sync_seconds.lock().clone()
    }

    /// Applies the entries up to `to`, and wakes whoever waits for them.
    pub fn commit(&self, to: LogOffset) {
        let committed = self.store.commit(to);
        if !committed.arrivals.is_empty() {
            let mut waiting = self.waiting_pulls.lock();
            for (topic, queue_id) in committed.arrivals {
                if matches!(&*topic, LEVEL_TOPIC | TIMER_TOPIC) {
                    self.timer_arrival.notify_one();
                }
                wake(&mut waiting, &topic, queue_id);
            }
        }
        if self.store.wants_flush() {
            self.flush_wanted.notify_one();
        }
        if committed.effects.contains(&Effect::Live) {
            self.announce_live();
        }
        if committed.effects.contains(&Effect::Topics) {
            self.announce_topics();
        }
        if committed.effects.contains(&Effect::Kv) {
            self.announce_kv();
        }
    }

    /// To be called when a cut or a seed has changed the state without a commit.
    pub fn state_replaced(&self) {
        self.waiting_pulls.lock().drain().flat_map(|(_, queues)| queues).for_each(|(_, pulls)| pulls.notify_waiters());
        self.announce_live();
        self.announce_topics();
        self.announce_kv();
    }

    /// Completes when the queue may have got a message since this call, even one before the first poll.
    pub fn arrival(&self, topic: &str, queue_id: u32) -> OwnedNotified {
        let mut waiting = self.waiting_pulls.lock();
        waiting.entry(topic.to_owned()).or_default().entry(queue_id).or_default().clone().notified_owned()
    }

    /// Makes the pulls that are held on a topic look again.
    pub fn wake_pulls(&self, topic: &str) {
        self.waiting_pulls.lock().remove(topic).into_iter().flatten().for_each(|(_, pulls)| pulls.notify_waiters());
    }

    /// Makes the pulls and pops that are held on one queue look again.
    pub fn wake_queue(&self, topic: &str, queue_id: u32) {
        wake(&mut self.waiting_pulls.lock(), topic, queue_id);
    }

    /// Completes when a timer may have been committed since the last time that it did.
    pub async fn timer_arrival(&self) {
        self.timer_arrival.notified().await;
    }

    pub fn live(&self) -> Arc<Live> {
        self.live.borrow().clone()
    }

    pub fn file_config(&self) -> BrokerConfig {
        self.file_config.lock().clone()
    }

    pub fn file_edited(&self, config: BrokerConfig) {
        *self.file_config.lock() = config;
        self.announce_live();
        self.announce_topics();
    }

    /// Whether the config in effect is `wanted` within that time.
    pub async fn becomes(&self, wanted: &BrokerConfig, patience: Duration) -> bool {
        tokio::time::timeout(patience, self.live.subscribe().wait_for(|live| live.config == *wanted)).await.is_ok()
    }

    pub fn topic_changes(&self) -> watch::Receiver<()> {
        self.topics_changed.subscribe()
    }

    pub fn kv(&self) -> watch::Receiver<Arc<KvConfig>> {
        self.kv.subscribe()
    }

    /// Completes when the consume queues hold more in memory than they should.
    pub async fn flush_wanted(&self) {
        self.flush_wanted.notified().await;
    }

    fn announce_topics(&self) {
        let catalog = self.store.machine();
        let mut waiting = self.waiting_pulls.lock();
        let deleted = waiting.extract_if(|topic, _| !catalog.topics.contains_key(topic));
        deleted.flat_map(|(_, queues)| queues).for_each(|(_, pulls)| pulls.notify_waiters());
        self.topics_changed.send_replace(());
    }

    fn announce_live(&self) {
        let file_config = self.file_config.lock();
        let live = Live::new(&file_config, &self.store.machine(), Some(&self.live()));
        self.live.send_replace(live);
    }

    fn announce_kv(&self) {
        let table = self.store.machine().kv.clone();
        self.kv.send_replace(table);
    }
}

fn wake(waiting: &mut Waiting, topic: &str, queue_id: u32) {
    let Some(queues) = waiting.get_mut(topic) else { return };
    [queue_id, ANY_QUEUE].iter().filter_map(|id| queues.remove(id)).for_each(|pulls| pulls.notify_waiters());
}
