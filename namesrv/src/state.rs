//! What all connections share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use gantry_daemon::Complaints;
use gantry_transport::{Stalls, Transport};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};

use crate::NamesrvConfig;
use crate::kv::KvStore;
use crate::live::Live;
use crate::metrics::Metrics;
use crate::routes::RouteTable;
use crate::warm_up::Warmth;

pub struct State {
    /// As the nameserver was started.
    pub config: NamesrvConfig,
    pub live: Mutex<Arc<Live>>,
    pub transport: Transport,
    pub metrics: Metrics,
    pub routes: Mutex<RouteTable>,
    /// A broker came or went.
    pub brokers_changed: Notify,
    pub kv: KvStore,
    pub warmth: watch::Sender<Warmth>,
    /// The sets known before the restart.
    pub remembered: BTreeSet<String>,
    pub started: Instant,
    pub stalls: Arc<Stalls>,
    pub max_connections: usize,
    /// Turns to ask a broker whether a client may write.
    pub inquiries: Semaphore,
    pub complaints: Complaints,
    /// How many there have been.
    pub connections: AtomicU64,
    pub open_connections: AtomicU64,
}

impl State {
    pub fn live(&self) -> Arc<Live> {
        self.live.lock().clone()
    }
}
