//! What all connections share.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use gantry_transport::Transport;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::NamesrvConfig;
use crate::kv::KvStore;
use crate::metrics::Metrics;
use crate::reader::Budget;
use crate::routes::RouteTable;
use crate::warm_up::Warmth;

pub struct State {
    pub config: NamesrvConfig,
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
    pub read_budget: Budget,
    /// How many there have been.
    pub connections: AtomicU64,
    pub open_connections: AtomicU64,
}
