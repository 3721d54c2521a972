//! A ready cluster, and what the tests ask about it.

use std::collections::BTreeSet;

use gantry_protocol::Command;
use gantry_protocol::body::{KvTable, MASTER_ID};
use gantry_protocol::code::request;
use gantry_replication::{RECORD_ANNOTATION, Record};
use gantry_tests::{Admin, Driver, Queue, Sdk, until};
use serde_json::json;

use super::faults::Pod;
use crate::support::{Namespace, is_in_lab, small, text, wait_for};

pub const SET: &str = "demo-broker-0";
pub const TOPIC: &str = "orders";

pub struct Stage {
    pub namespace: Namespace,
    /// The nameservers' Service.
    pub nameservers: String,
}

impl Stage {
    /// With two nameservers and [`TOPIC`], which has one queue on each set. `None` outside the lab.
    pub async fn new(purpose: &str, sets: u32, replicas: u32) -> Option<Self> {
        if !is_in_lab() {
            return None;
        }
        let namespace = Namespace::new(purpose);
        let mut cluster = small(sets, replicas);
        cluster["spec"]["nameServers"]["replicas"] = json!(2);
        namespace.apply(&cluster);
        let nameservers = format!("{}:9876", text(&namespace.ready()["nameServers"]["clusterIP"]));
        let stage = Self { namespace, nameservers };
        for set in (0..sets).map(|set| format!("demo-broker-{set}")) {
            stage.wait_whole(&set).await;
            Admin::new(&stage.master(&set).address()).create_topic(TOPIC, 1).await;
        }
        for nameserver in stage.each_nameserver() {
            nameserver.wait_for_route(TOPIC, sets as usize).await;
        }
        let ask = || Command::request(request::GET_ROUTEINFO_BY_TOPIC).with_field("topic", TOPIC);
        until("the Service to work", async || Admin::new(&stage.nameservers).try_call(ask()).await.is_ok()).await;
        Some(stage)
    }

    pub async fn client(&self, sdk: Sdk) -> Driver {
        Driver::start(sdk, &self.nameservers).await
    }

    pub fn record(&self, set: &str) -> Record {
        let lease = self.namespace.get(&format!("lease/{set}"));
        let metadata = &lease["metadata"];
        Record::from_annotation(metadata["annotations"][RECORD_ANNOTATION].as_str(), text(&metadata["uid"])).unwrap()
    }

    pub fn pod(&self, name: &str) -> Pod {
        Pod::find(&self.namespace, name)
    }

    pub fn master(&self, set: &str) -> Pod {
        self.pod(&self.record(set).holder_identity(set).unwrap())
    }

    /// The master of [`SET`], and then its slaves.
    pub fn replicas<const COUNT: usize>(&self) -> [Pod; COUNT] {
        let master = self.record(SET).master.unwrap().0 as usize;
        std::array::from_fn(|index| self.pod(&format!("{SET}-{}", (master + index) % COUNT)))
    }

    /// The address that routes give for a pod.
    pub fn stable_address(&self, pod: &str) -> String {
        format!("{}:10911", text(&self.namespace.get(&format!("service/{pod}"))["spec"]["clusterIP"]))
    }

    /// Each nameserver pod, without the Service in between.
    pub fn each_nameserver(&self) -> Vec<Admin> {
        let pods = self.namespace.namesrv_pods();
        pods.iter().map(|pod| Admin::new(&format!("{}:9876", text(&pod["status"]["podIP"])))).collect()
    }

    /// Waits until this pod leads and every nameserver lists it as id 0. Meanwhile none may be without an id 0.
    pub async fn wait_master(&self, pod: &Pod) -> Admin {
        let (set, _) = pod.name.rsplit_once('-').unwrap();
        let (address, nameservers) = (self.stable_address(&pod.name), self.each_nameserver());
        wait_for(&format!("{} to lead", pod.name), || match self.record(set) {
            record if record.holder_identity(set).as_ref() == Some(&pod.name) => Ok(()),
            record => Err(format!("{record:?}")),
        });
        for nameserver in nameservers {
            until("the new master's route", async || master_in_route(&nameserver, set).await == address).await;
        }
        Admin::new(&pod.address())
    }

    /// Waits until the present run of every replica is in sync, and all have committed the same log.
    pub async fn wait_whole(&self, set: &str) {
        let record = wait_for("every replica to be in sync", || match self.record(set) {
            record if record.in_sync_replicas().len() == record.replicas as usize => Ok(record),
            record => Err(format!("{record:?}")),
        });
        let hosts = record.runs.iter().map(|run| run.address.rsplit_once(':').unwrap().0);
        let replicas: Vec<_> = hosts.map(|host| Admin::new(&format!("{host}:10911"))).collect();
        until("the replicas to hold the same log", async || {
            let mut ends = BTreeSet::new();
            for replica in &replicas {
                let status: KvTable = replica.fetch(Command::request(request::GET_BROKER_RUNTIME_INFO)).await;
                ends.extend(["commitLogMaxOffset", "commitLogCommittedOffset"].map(|key| status.table[key].clone()));
            }
            ends.len() == 1
        })
        .await;
    }

    pub async fn switch_over_to(&self, pod: &Pod) -> Admin {
        self.namespace.switch_over(&pod.name);
        self.wait_master(pod).await
    }
}

/// The one queue of [`TOPIC`] on [`SET`].
pub fn queue() -> Queue {
    Queue { broker: SET.to_owned(), id: 0 }
}

pub async fn master_in_route(nameserver: &Admin, set: &str) -> String {
    let route = nameserver.route(TOPIC).await.expect("a fault took the topic's route away");
    let listed = route.broker_datas.iter().find(|data| data.broker_name == set);
    let addresses = &listed.unwrap_or_else(|| panic!("a fault took {set} out of {route:?}")).broker_addrs;
    assert_eq!(BTreeSet::from_iter(addresses.values()).len(), addresses.len(), "an address has two ids: {route:?}");
    addresses.get(&MASTER_ID).unwrap_or_else(|| panic!("{set} has no id 0 in {route:?}")).clone()
}
