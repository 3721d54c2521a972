//! Two brokers that elect their master.

use std::fs;

use gantry_replication::{Leadership, ReplicaId};
use gantry_tests::{Admin, Driver, Maker, Sdk, Server, eventually, numbered, until};

use crate::recovery::files_in;
use crate::replication::assert_holds;
use gantry_tests::fake_api::FakeApi;

pub struct Set {
    pub replicas: [Server; 2],
    pub nameserver: Server,
    pub api: FakeApi,
}

impl Set {
    /// Both replicas are ready, and hold 100 messages in queue 0 of `orders`.
    pub async fn start(api: FakeApi) -> Self {
        Self::start_with(api, "").await
    }

    pub async fn start_with(api: FakeApi, settings: &str) -> Self {
        let set = Self::start_empty(api, Server::nameserver("").await, settings).await;
        set.send(0..100).await;
        set
    }

    /// Both replicas are ready, and have the topic `orders`.
    pub async fn start_empty(api: FakeApi, nameserver: Server, settings: &str) -> Self {
        let replicas = [0, 1].map(|id| {
            let mut replica = Server::new_broker(Maker::Gantry, &nameserver.address(), settings);
            api.enlist(&mut replica, id);
            replica.spawn();
            replica
        });
        let set = Self { replicas, nameserver, api };
        set.replicas[set.whole().await].admin().create_topic("orders", 1).await;
        set
    }

    /// Waits until the record names a master that is ready and routed to, and returns it.
    pub async fn master(&self) -> usize {
        eventually("a master", async || {
            let Leadership::Held(master) = self.api.record().leadership() else { return None };
            let (index, brokers) =
                (master.replica.0 as usize, self.nameserver.admin().cluster_info().await.broker_addr_table);
            let is_routed =
                brokers.values().any(|set| set.broker_addrs.get(&0) == Some(&self.replicas[index].address()));
            (is_routed && self.replicas[index].is_ready().await).then_some(index)
        })
        .await
    }

    /// Waits until both replicas are in sync, and returns the master.
    pub async fn whole(&self) -> usize {
        until("both replicas to be in sync", async || {
            self.api.record().in_sync_replicas().len() == 2
                && self.replicas[0].is_ready().await
                && self.replicas[1].is_ready().await
        })
        .await;
        self.master().await
    }

    pub async fn send(&self, numbers: std::ops::Range<usize>) {
        self.master().await;
        until("a route", async || self.nameserver.admin().route("orders").await.is_some()).await;
        Driver::start(Sdk::Go, &self.nameserver.address()).await.send("orders", numbered("m", numbers)).await;
    }

    pub async fn assert_both_hold(&self, count: usize) {
        let master = &self.replicas[self.whole().await];
        assert_holds(master, &numbered("m", 0..count)).await;
        self.assert_logs_equal().await;
    }

    /// A slave would relay a read, so its copy is judged by its files.
    pub async fn assert_logs_equal(&self) {
        until("the logs to be equal", async || log_of(&self.replicas[0]) == log_of(&self.replicas[1])).await;
    }

    /// Starts a replica that may not become ready, and waits until the record shows it.
    pub async fn start_new_run(&mut self, replica: usize) {
        let before = self.api.record().runs[replica].identity;
        self.replicas[replica].spawn();
        until("the new run", async || !self.api.record().is_latest(before)).await;
    }

    pub async fn force(&self, replica: usize) {
        self.api.swap(|record| record.with_forced_promotion(ReplicaId(replica as u32)).unwrap());
        self.wait_for_master(replica).await;
        self.master().await;
    }

    pub async fn wait_for_master(&self, replica: usize) {
        until("the other replica to lead", async || {
            self.api.record().master.is_some_and(|id| id.0 as usize == replica)
        })
        .await;
    }
}

/// The entries of every segment, without the files' headers.
fn log_of(replica: &Server) -> Vec<u8> {
    let segments = files_in(&replica.store_dir().join("commitlog"));
    segments.iter().flat_map(|segment| fs::read(segment).unwrap().into_iter().skip(32)).collect()
}

#[tokio::test]
async fn the_first_election_is_not_held_up_by_edits_to_the_lease_and_keeps_them() {
    let api = FakeApi::start(2).await;
    api.shared.send_modify(|shared| shared.edits_to_come = 10);
    let set = Set::start(api).await;
    set.assert_both_hold(100).await;
    let (lease, master) = (set.api.lease(), set.master().await);
    assert_eq!(lease["metadata"]["labels"]["edited"], "yes");
    assert_eq!(lease["spec"]["holderIdentity"], format!("broker-a-{master}"));
}

#[tokio::test]
async fn the_slave_takes_over_from_a_killed_master_which_returns_empty_and_is_refilled() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let old = set.whole().await;
    set.replicas[old].kill().await;
    set.wait_for_master(1 - old).await;
    set.send(100..200).await;
    fs::remove_dir_all(set.replicas[old].store_dir()).unwrap();
    set.replicas[old].start().await;
    set.assert_both_hold(200).await;
}

#[tokio::test]
async fn a_frozen_master_is_replaced_and_follows_when_it_thaws() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let old = set.whole().await;
    set.replicas[old].freeze();
    set.wait_for_master(1 - old).await;
    set.send(100..200).await;
    set.replicas[old].thaw();
    // It may still believe that it leads, but only the new master can commit this.
    set.replicas[old].admin().call_ok(Admin::send_request("orders", 0, "m-0200")).await;
    set.assert_both_hold(201).await;
}

#[tokio::test]
async fn a_master_that_stops_hands_over_and_leaves_the_members_before_it_exits() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let old = set.whole().await;
    set.replicas[old].stop().await;
    let members: Vec<_> = set.api.record().in_sync.iter().map(|member| member.replica.0 as usize).collect();
    assert_eq!(members, [1 - old]);
    set.send(100..200).await;
    set.replicas[old].start().await;
    set.assert_both_hold(200).await;
}

#[tokio::test]
async fn the_set_recovers_when_both_are_killed_and_when_the_lease_is_replaced() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let epoch = set.api.record().epoch;
    for replica in &mut set.replicas {
        replica.freeze();
    }
    for replica in &mut set.replicas {
        replica.kill().await;
        replica.spawn();
    }
    until("a new epoch", async || set.api.record().epoch > epoch).await;
    set.send(100..200).await;
    set.whole().await;

    set.api.replace_lease("second");
    set.whole().await;
    set.send(200..300).await;
    set.assert_both_hold(300).await;
    assert!(set.api.record().epoch > epoch + 1);
}

#[tokio::test]
async fn sends_go_on_without_the_api_and_a_replica_that_starts_then_says_what_it_waits_for() {
    let mut set = Set::start(FakeApi::start(2).await).await;
    let slave = 1 - set.whole().await;
    set.api.shared.send_modify(|shared| shared.is_down = true);
    set.send(100..200).await;

    set.replicas[slave].kill().await;
    set.replicas[slave].spawn();
    let says = async |replica: usize, text| {
        set.replicas[replica].probe("/readyz").await.is_some_and(|(_, why)| why.contains(text))
    };
    until("the slave to name the Lease", async || says(slave, "cannot read the Lease broker-a").await).await;
    until("the master to go unready", async || says(1 - slave, "neither a member nor the Kubernetes API").await).await;
    set.api.shared.send_modify(|shared| shared.is_down = false);
    set.send(200..300).await;
    set.assert_both_hold(300).await;
}
