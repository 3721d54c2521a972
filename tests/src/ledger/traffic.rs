use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use gantry_protocol::body::SubscriptionGroupConfig;
use serde_json::json;

use super::{Event, Lane, Ledger, Millis, Place};
use crate::grpc::from_the_start;
use crate::{Admin, Driver, Sdk, eventually};

const PLAIN_QUEUES: u32 = 4;
const ORDERED_QUEUES: u32 = 2;

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as Millis)
}

/// An official client that sends and consumes 1 KiB messages without pause, and its ledger.
///
/// Of every five sends three are sync, one is async and one is ordered. A remoting Java client also probes the
/// offset calls.
pub struct Traffic {
    pub sdk: Sdk,
    pub ledger: Ledger,
    driver: Driver,
    topic: String,
    /// How far each queue has been audited, and how much of the client's log has been read.
    audited: BTreeMap<Lane, u64>,
    log_read: usize,
}

impl Traffic {
    /// Makes two new topics on the one replica set that `master` leads, and starts `rate` sends a second.
    pub async fn start(sdk: Sdk, nameserver: &str, master: &Admin, rate: f64) -> Self {
        Self::start_with(sdk, nameserver, master, rate, true).await
    }

    /// The prober's group reads one queue only, and so would keep any other set from being drained.
    pub async fn start_with(sdk: Sdk, nameserver: &str, master: &Admin, rate: f64, probe: bool) -> Self {
        let topic = format!("traffic-{}-{:08x}", sdk.name(), fastrand::u32(..));
        let driver = Driver::start(sdk, nameserver).await;
        let mut traffic = Self { sdk, ledger: Ledger::default(), driver, topic, audited: BTreeMap::new(), log_read: 0 };
        for (ordered, queues) in [(false, PLAIN_QUEUES), (true, ORDERED_QUEUES)] {
            let topic = traffic.topic(ordered);
            master.create_topic(&topic, queues).await;
            if sdk == Sdk::GrpcJava {
                let group = SubscriptionGroupConfig::new(&topic);
                let group = SubscriptionGroupConfig { consume_message_orderly: ordered, ..group };
                from_the_start(master, group, &topic, queues).await;
            } else {
                let nameserver = Admin::new(nameserver.trim_start_matches("http://"));
                eventually("a route", async || nameserver.route(&topic).await).await;
            }
            traffic.audited.extend((0..queues).map(|queue| (Lane { ordered, set: 0, queue }, 0)));
        }
        let request = json!({
            "topic": traffic.topic(false), "ordered_topic": traffic.topic(true), "ordered_queues": ORDERED_QUEUES,
            "rate": rate, "probe": probe,
        });
        traffic.driver.ask_ok::<bool>("traffic", request).await;
        traffic
    }

    /// Creates the plain topic on one more set.
    pub async fn spread_to(&mut self, master: &Admin) {
        master.create_topic(&self.topic, PLAIN_QUEUES).await;
    }

    fn topic(&self, ordered: bool) -> String {
        if ordered { format!("{}-ordered", self.topic) } else { self.topic.clone() }
    }

    /// Enters what has happened since the last call in the ledger.
    pub async fn collect(&mut self) {
        let events: Vec<Event> = self.driver.ask_ok("events", json!({})).await;
        events.into_iter().for_each(|event| self.ledger.record(event));
    }

    /// Checks the ledger against what `master` has stored since the last audit, and reads the client's log.
    pub async fn audit(&mut self, master: &Admin) {
        for (lane, offset) in self.audited.clone() {
            let last = self.audit_from(Place { lane, offset }, master).await;
            self.audited.extend(last.map(|last| (lane, last + 1)));
        }
        let log = self.driver.log();
        assert!(self.sdk == Sdk::Go || !log.is_empty(), "the Java client logs somewhere else");
        self.ledger.read_client_text(log.get(self.log_read..).unwrap_or(&log));
        self.log_read = log.len();
    }

    /// Like [`Self::audit`], from the first message on.
    pub async fn audit_everything(&mut self, master: &Admin) {
        self.audited.values_mut().for_each(|offset| *offset = 0);
        self.audit(master).await;
    }

    /// Checks the ledger against everything that a further set holds. Only the plain topic reaches one.
    pub async fn audit_set(&mut self, set: u32, master: &Admin) {
        for queue in 0..PLAIN_QUEUES {
            self.audit_from(Place { lane: Lane { ordered: false, set, queue }, offset: 0 }, master).await;
        }
    }

    /// Returns the last offset that is stored.
    async fn audit_from(&mut self, from: Place, master: &Admin) -> Option<u64> {
        let mut stored = master.read_queue_from(&self.topic(from.lane.ordered), from.lane.queue, from.offset).await;
        stored.iter_mut().for_each(|(_, body)| *body = body.trim_end().to_owned());
        self.ledger.audit(from, &stored);
        stored.last().map(|(last, _)| *last)
    }

    /// The client library's own log.
    pub fn log(&self) -> String {
        self.driver.log()
    }
}
